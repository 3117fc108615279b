"""Replays in which a method chooses the nodes."""
