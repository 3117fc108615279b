"""A cluster in a file, and the changes that `--set` makes to one."""
