"""Find the changes that would shorten a site's waits most, and price each."""
