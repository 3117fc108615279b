"""ROA-CONS's machine model (MEMPHA) and its cost measures. See docs/design.md."""
