"""What a job will do: how long it runs, and what it leans on."""
