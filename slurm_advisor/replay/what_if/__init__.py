"""A replay with a changed setup."""
