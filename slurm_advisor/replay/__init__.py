"""A history through the model of Slurm: policies, what-ifs and their figures."""
