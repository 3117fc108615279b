"""The HTML pages in headless Chromium, offline."""

import re
import shutil

import pytest

from slurm_advisor.model.history import History, Run
from tests.support.commands import ROOT, require
from tests.support.faulty_sites import write_site
from tests.support.histories import month, write_dump

SCRIPT, FORMULA = "<script>alert(1)</script>", '=cmd()"><img src=x>'
DAY = 86_400
LANES = ".timeline li > svg"
PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def browser():
    require(shutil.which("chromium"), "needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, cli, tmp_path):
    """Open a command's page. Any request, dialog or console message fails the test."""
    context, events = browser.new_context(offline=True), []
    url = (tmp_path / "page.html").as_uri()

    def open_page(*args):
        cli(*args, "-o", "page.html", check=True)
        page = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, events.append)
        page.on("request", lambda request: request.url == url or events.append(request))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert not events


def fits_a_phone(page):
    page.set_viewport_size(PHONE)
    labels = page.locator(".bars li > span, .ticks, tr > :first-child, dt, dd")
    cut = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"
    assert labels.evaluate_all(cut) == []
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def terms(page):
    return set(page.locator(".terms dt").all_inner_texts())


def missing_from(page, printed):
    """Return the lines of a terminal's report that the page lacks, of those that it did not cut."""
    text = " ".join(page.inner_text("main").split())
    lines = (" ".join(line.split()) for line in printed.splitlines())
    return [line for line in lines if line not in text and "..." not in line]


def test_the_report_sorts_filters_and_keeps_names_as_text(show, tmp_path):
    page = show("report", write_dump(tmp_path / "a.sacct", month(0, hog=SCRIPT, starved=FORMULA)))
    assert f"User {SCRIPT} used" in page.locator("main .findings").inner_text()
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    users = page.locator("main table").first
    names = users.locator("tbody tr:visible td:first-child")
    assert names.first.inner_text() == SCRIPT
    for expected in (names.first, names.last):
        users.get_by_role("button", name="Mean wait").click()
        assert expected.inner_text() == FORMULA
    page.locator("input").first.fill("  CMD\u00a0")
    assert names.all_inner_texts() == [FORMULA]
    assert fits_a_phone(page)

    names.get_by_role("link").click()
    assert page.locator("h1:visible").all_inner_texts() == [FORMULA]
    assert page.locator("figure:visible").count() == 2
    assert fits_a_phone(page)
    page.go_back()
    assert page.locator("h1:visible").inner_text() == "Queue fairness on a"

    def paper():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.emulate_media(color_scheme="dark")
    assert paper() == "rgb(20, 23, 27)"
    page.emulate_media(media="print")
    assert paper() == "rgb(255, 255, 255)"
    assert page.locator(".scroll").evaluate_all(
        "all => all.every(e => e.scrollHeight <= e.clientHeight)"
    )


def test_dry_run_draws_each_job_before_and_after(show, cli):
    advice = cli("dry-run", "--demo", "--format=json").json()
    jobs, left_alone = advice["jobs"], {job["job_id"] for job in advice["left_alone"]}
    page = show("dry-run", "--demo")
    starts = [(job["start_before_s"], job["start_after_s"]) for job in jobs]
    later = sum(None not in pair and pair[1] > pair[0] for pair in starts)
    assert page.locator(".timeline li > svg").count() == len(jobs)
    assert page.locator(f"{LANES} > rect.later").count() == later > 0
    moved_right = page.locator(".timeline rect.later").evaluate_all(
        "all => all.map(e => e.getBBox().x - e.parentNode.querySelector('.old').getBBox().x)"
    )
    assert min(moved_right) >= 0 < max(moved_right)

    def marked(word):
        labels = page.locator(f".timeline span:has(mark:text-is('{word}'))").all_inner_texts()
        return {label.split()[0] for label in labels}

    assert marked("lifted") == {job["job_id"] for job in jobs if job["site_factor"]} != set()
    assert marked("left alone") == left_alone & {job["job_id"] for job in jobs} != set()
    named = page.locator("section:has(h2:text-is('Left alone, by name')) td:first-child")
    assert set(named.all_inner_texts()) == left_alone
    assert f"covers {len(jobs)} of the {advice['pending']} pending jobs" in page.inner_text("main")

    bars = page.locator(f"{LANES} > rect").evaluate_all(
        """all => all.map(e => [
            parseFloat(e.getAttribute('x')) + parseFloat(e.getAttribute('width')),
            Boolean(e.nextElementSibling?.matches('.cut'))])"""
    )
    assert {is_cut for end, is_cut in bars if end > 100.6} == {True}
    assert {is_cut for end, is_cut in bars if end < 99.9} == {False}
    assert missing_from(page, cli("dry-run", "--demo").stdout) == ["Nothing was changed."]
    assert {"unfairness", "response", "lifted", "hint", "class"} <= terms(page)
    assert fits_a_phone(page)


def test_replay_draws_its_busiest_stretch(show, cli, tmp_path):
    dump = write_dump(tmp_path / "a.sacct", month(0, hog=SCRIPT, jobs=150))
    page = show("replay", dump)
    assert missing_from(page, cli("replay", dump, "--details").stdout) == []
    assert "The advisor would have" in page.locator(".findings").inner_text()
    assert page.locator(".timeline li > svg > rect").count() == 2 * page.locator(LANES).count() > 0
    assert SCRIPT in page.locator("section", has_text="Every user").inner_text()
    assert page.locator(".findings li").first.inner_text().startswith("The advisor would have")
    assert {"bounded slowdown", "rank correlation", "advisor-fairshare"} <= terms(page)
    causes = page.locator("section", has_text="Why jobs waited").locator("td:last-child")
    assert sum(int(text.strip("%")) for text in causes.all_inner_texts()) == 100
    assert fits_a_phone(page)


def test_the_longest_queue_is_the_top_of_its_chart(show, tmp_path):
    """A burst that is over in minutes, in a month of calm."""
    calm = [Run(str(day), "ann", *[DAY * day] * 3, 60, limit_s=60) for day in range(1, 31)]
    at_s = 10 * DAY + 5000
    burst = [Run(str(100 + n), "bob", at_s, at_s, at_s + 60 * n, 60, limit_s=60) for n in range(12)]
    dump = write_dump(tmp_path / "a.sacct", History.of([*calm, *burst]))
    page = show("replay", dump, "--policy=fcfs", "--policy=sjf", "--runs=1")
    text = page.inner_text("main")
    assert "longest 9d01h into the run, at the dashed line: 11 jobs waited under fcfs" in text
    assert page.locator(".up span").first.inner_text() == "11"
    assert page.locator(LANES).count() == 11
    steps = re.findall(r"(\d+)h1", page.locator(".curves path").first.get_attribute("d"))
    moment = float(page.locator(".curves .moment").get_attribute("x1").strip("%"))
    assert 100 * (steps.index("0") + 0.5) / len(steps) == pytest.approx(moment, abs=0.1)


def test_long_task_names_can_be_read_and_filtered(show, shared_data):
    workflow = shared_data / "workflows" / "wfformat" / "atacseq-dirt02-001.json.gz"
    hosts = ROOT / "examples" / "hosts.json"
    page = show("workflow", "plan", workflow, "--hosts", hosts, "--method=heft")
    labels = page.locator(".gantt text").all_text_contents()
    assert "MULTIQC_265" in labels
    assert not any(label.startswith("NFCORE") for label in labels)
    page.get_by_placeholder("Filter by task").fill(" prepare_genome  BWA_INDEX ")
    names = page.locator("tbody tr:visible td:first-child").all_inner_texts()
    assert names == ["NFCORE_ATACSEQ.ATACSEQ.PREPARE_GENOME.BWA_INDEX_3"]
    assert page.locator("output").inner_text() == "1 of 265"
    assert page.locator(".gantt li > svg > svg:not(.dim)").count() == 1
    page.get_by_placeholder("Filter by task").fill(" ")
    assert {"SLR", "makespan", "balance", "speed-up", "heft"} <= terms(page)
    assert fits_a_phone(page)


def test_a_what_if_shows_both_sides(show, tmp_path):
    dump = write_dump(tmp_path / "a.sacct", month(0, hog=SCRIPT, jobs=150))
    page = show("replay", dump, "--policy=slurm", "--set", f"user {SCRIPT} set MaxJobs=1")
    assert SCRIPT in page.locator("section", has_text="What differs").inner_text()
    headers = page.locator("section", has_text="Before and after").locator("th")
    assert headers.all_inner_texts()[1:] == ["slurm before", "slurm after"]
    losers = page.locator("section", has_text="Every user")
    assert losers.locator("th").all_inner_texts()[2:] == ["before", "after", "Change"]
    assert losers.locator("td").first.inner_text() == SCRIPT
    assert fits_a_phone(page)


def test_tune_gives_each_change_its_lines(show, tmp_path):
    page = show("tune", *write_site(tmp_path, "cap", 0, 300), "--no-advisor", "--evaluations=4")
    forth, back = page.locator("pre").first.inner_text().splitlines()
    assert forth.startswith("sacctmgr -i modify qos normal set MaxJobsPerUser=")
    assert back.startswith("# undo: sacctmgr -i modify qos normal set MaxJobsPerUser=3")
    assert fits_a_phone(page)
