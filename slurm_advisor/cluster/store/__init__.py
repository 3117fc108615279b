"""What we keep on disk between rounds."""
