"""What `dry-run` prints."""
