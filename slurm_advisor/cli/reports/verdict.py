"""What advice did to one job, in the same words for `log`, `explain` and `report`."""

from slurm_advisor.cli.reports.text import span
from slurm_advisor.cluster.store.delays import AT_LEAST, NOTICED_S, Delay


def verdict(delay: Delay) -> str:
    """Return words that follow the job's name."""
    amount = span(abs(delay.delay_s))
    if delay.waiting and delay.delay_s >= NOTICED_S:
        return (
            f"still waits, {amount} after Slurm alone would have started it, as of the last round"
        )
    if delay.waiting:
        return "is not behind where Slurm alone would have it"
    if delay.basis == AT_LEAST:
        sooner = f"at least {amount} sooner" if -delay.delay_s >= NOTICED_S else "no later"
        return f"started {sooner} than under Slurm alone"
    if abs(delay.delay_s) < NOTICED_S:
        return "started when it would have under Slurm alone"
    way = "later" if delay.delay_s > 0 else "sooner"
    return f"started {amount} {way} than under Slurm alone"
