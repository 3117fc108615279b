"""What `tune` prints."""
