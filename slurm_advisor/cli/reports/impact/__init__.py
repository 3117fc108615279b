"""What `impact` prints."""
