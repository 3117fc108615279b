"""What a job script asks of sbatch."""
