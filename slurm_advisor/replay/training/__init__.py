"""Learn a node choice from a site's history, and test it on a later period."""
