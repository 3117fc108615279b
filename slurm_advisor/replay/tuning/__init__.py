"""Search the settings of Slurm and of the advisor on a history."""
