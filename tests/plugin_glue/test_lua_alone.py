"""The Lua module's parsing, against the Python that it must agree with."""

import itertools
import random
import shutil
import time

import pytest

from slurm_advisor.advise.placement.prefer import spell
from slurm_advisor.advise.placement.submit_table import like_key
from slurm_advisor.model.constraint import satisfies
from tests.plugin_glue.support import GLUE
from tests.support.commands import require, run

MODULE = GLUE / "lua/slurm_advisor"
NARROW = f"""
local constraint = dofile("{MODULE}/constraint.lua")
for line in io.lines() do print(constraint.require(line, "t") or "refused") end
"""
SUBMIT = f"""
slurm = {{ SUCCESS = 0, log_error = function(...) print(string.format(...)) end }}
local advisor = dofile("{MODULE}/init.lua")({{ feeds = os.getenv("FEEDS") }})
for line in io.lines() do
    local name, mib = line:match("(.*) (%d+)")
    local job = {{ user_name = "ann", name = name, min_mem_per_node = tonumber(mib) }}
    print(advisor.submit(job, {{ main = {{ flag_default = 1 }} }}), job.prefer)
end
"""
TABLE = """\
memory 2000 100 0
node 0 advisor_a 2 8000 1 -
node 1 advisor_b 9 8000 1 -
offer main cpu 0 0 1
offer main memory 1 0 1
"""


def lua(script, lines, **env):
    require(shutil.which("lua5.1"), "needs lua5.1")
    stdin = "".join(f"{line}\n" for line in lines)
    return run([shutil.which("lua5.1"), "-e", script], stdin=stdin, env=env).stdout.splitlines()


def submitted(folder, jobs, body=TABLE + "end\n", version=1, age_s=0):
    now_s = int(time.time()) - age_s
    (folder / "submit-hints").write_text(f"submit-hints {version} {now_s} {now_s + 600} 0\n{body}")
    return lua(SUBMIT, jobs, FEEDS=str(folder))


def test_narrowing_keeps_exactly_the_trusted_nodes_of_any_expression():
    rng = random.Random(0)

    def chain(term):
        return term() + "".join(rng.choice("&|,") + term() for _ in range(rng.randrange(3)))

    def name():
        return rng.choice("abct")

    asked = [chain(lambda: rng.choice([name(), f"({chain(name)})"])) for _ in range(500)]
    narrowed = lua(NARROW, asked)
    nodes = [set(each) for size in range(5) for each in itertools.combinations("abct", size)]
    for before, after in zip(asked, narrowed, strict=True):
        assert after in (before, spell(before, "t"))
        for node in nodes:
            assert satisfies(node, after) == (satisfies(node, before) and "t" in node), before
    assert lua(NARROW, narrowed) == narrowed


def test_brackets_get_the_feature_in_every_choice():
    narrowed = lua(NARROW, ["[a|b]", "c&[a|(b&d)]", "[a*1,(b&c)*12]"])
    assert narrowed == ["t&[(a&t)|(b&t)]", "t&[(a&c&t)|(b&d&c&t)]", "t&[(a&t)*1&(b&c&t)*12]"]
    assert lua(NARROW, narrowed) == narrowed


def test_what_slurm_may_read_in_another_way_is_refused():
    odd = ["a*1", "t&a*1", "[a]", "[a*1]", "c|[a|b]", "[a|b]|c", "[a|b]&[c|d]", "[a&b]", "[a*1|b]"]
    odd += ["((a))", "(a)b", "a(b)", "t&(a", "a)", "a&", "|a", "a b", "!a", "()", "[(a|b)|c]"]
    assert dict(zip(odd, lua(NARROW, odd), strict=True)) == dict.fromkeys(odd, "refused")


def test_a_class_comes_from_the_like_or_else_the_request_and_room_is_counted(tmp_path):
    name = "sö%rt 1 " + "long" * 200
    body = f"{TABLE}like {like_key('ann', name)} memory\nend\n"
    jobs = [f"{name}77 10", "new 3000", "new 10", "new 10", "new 10"]
    hints = [line.split()[1] for line in submitted(tmp_path, jobs, body)]
    assert hints == ["advisor_b", "advisor_b", "advisor_a", "advisor_a", "nil"]


@pytest.mark.parametrize(
    "fault",
    [
        {"body": TABLE},
        {"body": TABLE + "offer main cpu 7 0 1\nend\n"},
        {"body": TABLE.replace("advisor_a", "advisor_a|b") + "end\n"},
        {"body": TABLE.replace("advisor_a", "gpu") + "end\n"},
        {"body": TABLE + "like 1 io\n" * 110_000 + "end\n"},
        {"body": "\0\n"},
        {"version": 2},
    ],
    ids=range(7),
)
def test_a_bad_table_is_ignored_and_logged_once(tmp_path, fault):
    logged, *answers = submitted(tmp_path, ["a 10", "b 10"], **fault)
    assert logged.startswith(f"slurm-advisor: ignoring {tmp_path}/submit-hints")
    assert answers == ["0\tnil"] * 2


@pytest.mark.parametrize("age_s", [601, -3600])
def test_a_table_of_another_time_gives_no_hint(tmp_path, age_s):
    assert submitted(tmp_path, ["a 10"], age_s=age_s) == ["0\tnil"]
