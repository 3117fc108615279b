"""slurm.conf, and the files that lie beside it."""
