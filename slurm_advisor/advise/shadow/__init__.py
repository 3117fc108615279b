"""Slurm alone, run beside the real one, and the bound on delay that follows from it."""
