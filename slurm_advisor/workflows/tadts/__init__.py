"""tADTS: a REINFORCE policy, and Monte Carlo tree search. See docs/design.md."""
