"""ROA-CONS's machine model (MEMPHA) and its cost measures. See docs/reference/topology.md."""
