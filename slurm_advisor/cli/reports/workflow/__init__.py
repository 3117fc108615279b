"""What `workflow` prints."""
