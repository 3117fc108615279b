"""What `report` prints."""
