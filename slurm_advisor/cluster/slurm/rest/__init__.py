"""Slurm through slurmrestd. docs/backends.md says what it can and cannot do."""
