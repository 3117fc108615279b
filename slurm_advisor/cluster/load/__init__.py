"""Measured load, from our agents or from node_exporter. The agent imports keys and wire."""
