from dataclasses import replace

from slurm_advisor.control.queue_digest import lifted_order
from tests.support.advice import advice_of
from tests.support.asking import LONG, SHORT
from tests.support.queues import busy_node


def order(long, short, factor):
    jobs = replace(LONG, priority=long), replace(SHORT, priority=short + factor, site_factor=factor)
    return lifted_order(busy_node(*jobs), advice_of({SHORT.job_id: 261}))


def test_advice_stands_only_while_its_lifts_pass_the_same_jobs():
    as_advised = order(612, 312, 0)
    assert order(612, 312, 261) == order(712, 412, 261) == as_advised
    assert order(612, 375, 261) != as_advised
