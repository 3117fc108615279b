"""A seeded random walk on a real cluster, in which the advisor must do no harm.

    WALK_STEPS=1000 WALK_SEED=7 pytest -s tests/random_walk

WALK_KEEP_GOING=1 goes on after a finding, to list them all. The seed fixes the steps but not
Slurm's timing, so without WALK_SEED a finding fails the test only if a second walk fails too.
"""

import os
import sys
import warnings

from tests.random_walk.policy import CONF
from tests.random_walk.walk import DECK, OPENING, Walk
from tests.support.commands import ROOT, run

SEED = int(os.environ.get("WALK_SEED", "1"))
STEPS = int(os.environ.get("WALK_STEPS", len(OPENING) + sum(DECK.values())))
KEEP_GOING = os.environ.get("WALK_KEEP_GOING") == "1"
MUST_HAPPEN = (
    *("lifts checked", "preemptions", "ledger entries checked", "factors reverted"),
    *("factors checked under short yields", "loans", "pending loans checked"),
)


def test_the_advisor_does_no_harm(start_cluster, tmp_path_factory):
    try:
        take_walk(start_cluster(CONF), tmp_path_factory.mktemp("walk"))
    except AssertionError as first:
        if "WALK_SEED" in os.environ:
            raise
        take_walk(start_cluster(CONF), tmp_path_factory.mktemp("walk"))
        warnings.warn(f"a second walk did not repeat this: {first}", stacklevel=1)


def take_walk(cluster, folder):
    walk = Walk(cluster, folder, SEED)
    findings = walk.checker.findings
    try:
        for number in range(STEPS):
            told = len(findings)
            walk.step(number)
            for text in dict.fromkeys(findings[told:]):
                walk.tell(f"FOUND {text}")
            if findings and not KEEP_GOING:
                break
        else:
            walk.tell("at the end: revert", indent="")
            walk.revert()
        assert not findings, "\n".join(dict.fromkeys(findings))
        assert [name for name in MUST_HAPPEN if not walk.counts[name]] == []
    except BaseException:
        print(walk.story.read_text(), f"The daemon's log: {walk.advisor.log}", sep="\n")
        raise
    finally:
        walk.advisor.close()
        print(f"WALK_SEED={SEED} WALK_STEPS={STEPS}", dict(sorted(walk.counts.items())))


def test_the_walk_and_its_checker_load_none_of_the_advisor():
    script = "import sys, tests.random_walk.walk; print(*sys.modules)"
    modules = run([sys.executable, "-c", script], cwd=ROOT).stdout.split()
    assert "tests.random_walk.checker" in modules
    assert [name for name in modules if name.startswith("slurm_advisor")] == []
