"""Which nodes suit a job that is about to start."""
