"""What advice has gained: the recorded waits against those of Slurm alone."""
