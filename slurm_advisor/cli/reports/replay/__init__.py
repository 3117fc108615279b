"""What `replay` prints."""
