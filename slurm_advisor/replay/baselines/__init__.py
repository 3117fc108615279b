"""The published schedulers that a replay can be compared with."""
