"""What happened, and why: the fairness audit and `explain`."""
