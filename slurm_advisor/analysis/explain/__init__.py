"""Why one job waits, when it should start, and what would help."""
