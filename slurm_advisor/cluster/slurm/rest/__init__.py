"""Slurm through slurmrestd. docs/reference/backends.md says what it can and cannot do."""
