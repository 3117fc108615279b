"""Run a planned workflow as Slurm jobs of the user's own."""
