"""HITS: one double DQN picks a group of machines, and another a machine in it."""
