"""The HTML pages in headless Chromium, offline."""

import shutil

import pytest

from tests.support.commands import require
from tests.support.histories import month, write_dump

SCRIPT, FORMULA = "<script>alert(1)</script>", '=cmd()"><img src=x>'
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
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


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
    page.locator("input").first.fill("CMD")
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
    jobs = cli("dry-run", "--demo", "--format=json").json()["jobs"]
    page = show("dry-run", "--demo")
    starts = [(job["start_before_s"], job["start_after_s"]) for job in jobs]
    later = sum(None not in pair and pair[1] > pair[0] for pair in starts)
    assert page.locator(".timeline svg").count() == len(jobs)
    assert page.locator(".timeline rect.later").count() == later > 0
    moved_right = page.locator(".timeline rect.later").evaluate_all(
        "all => all.map(e => e.getBBox().x - e.parentNode.querySelector('.old').getBBox().x)"
    )
    assert min(moved_right) >= 0 < max(moved_right)
    assert fits_a_phone(page)


def test_replay_draws_its_busiest_stretch(show, tmp_path):
    page = show("replay", write_dump(tmp_path / "a.sacct", month(0, hog=SCRIPT, jobs=150)))
    assert "The advisor would have" in page.locator(".findings").inner_text()
    assert page.locator(".timeline rect").count() == 2 * page.locator(".timeline svg").count() > 0
    assert SCRIPT in page.locator("table").last.inner_text()
    assert page.locator(".findings li").first.inner_text().startswith("The recorded mean wait is")
    causes = page.locator("section", has_text="Why jobs waited").locator("td:last-child")
    assert sum(int(text.strip("%")) for text in causes.all_inner_texts()) == 100
    assert fits_a_phone(page)


def test_a_what_if_shows_both_sides(show, tmp_path):
    dump = write_dump(tmp_path / "a.sacct", month(0, hog=SCRIPT, jobs=150))
    page = show("replay", dump, "--policy=slurm", "--set", f"user {SCRIPT} set MaxJobs=1")
    assert SCRIPT in page.locator("section", has_text="What differs").inner_text()
    headers = page.locator("section", has_text="Before and after").locator("th")
    assert headers.all_inner_texts()[1:] == ["slurm before", "slurm after"]
    assert fits_a_phone(page)
