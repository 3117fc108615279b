"""Which of Slurm's settings we model, which are harmless, and which withhold advice."""
