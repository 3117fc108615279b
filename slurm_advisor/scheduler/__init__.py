"""How Slurm behaves, with none of our judgement: tables, timeline, limits, passes, one loop."""
