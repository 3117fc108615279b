"""Learn the weights of the ordering from histories, in the model of Slurm."""
