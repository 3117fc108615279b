"""Find the limits and settings that explain a record of starts."""
