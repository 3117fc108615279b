"""The live cluster behind one interface."""
