"""Histories of jobs, and the clusters that they imply."""
