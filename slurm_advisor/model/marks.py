"""How our values are told from anyone else's, with no journal at hand."""

FACTOR_STEP = 100
FACTOR_RESIDUE = 61  # no round number, repeated digit or power of two ends so
LARGEST_FACTOR = 2**31 - 3  # that Slurm takes
FEATURE_PREFIX = "advisor_"


def is_our_factor(site_factor: int | None) -> bool:
    return (
        site_factor is not None and site_factor > 0 and site_factor % FACTOR_STEP == FACTOR_RESIDUE
    )


def is_our_prefer(prefer: str) -> bool:
    return FEATURE_PREFIX in prefer
