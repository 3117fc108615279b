"""The live cluster, and what we keep of it."""
