"""The manual's links lead somewhere, its generated pages are current, and its guide is short."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from docs import generate
from slurm_advisor.cli.main import cli
from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = (".ci", "benchmarks", "daemon", "deploy", "examples", "plugin_glue", "slurm_advisor")
NAMED_PAGE = re.compile(rb"\bdocs/[\w/-]+\.md\b")


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the headings as GitHub names them: a repeated one gets -1, -2 and so on."""
    tokens, names = parse(page), Counter()
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in inline.children)
            names[re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")] += 1
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def links(page):
    """Yield the file and anchor of each link or image that stays within the project."""
    for token in parse(page):
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                url = urlsplit(child.attrs.get("href") or child.attrs.get("src", ""))
                if not url.scheme:
                    target = page.parent / unquote(url.path) if url.path else page
                    yield target.resolve(), unquote(url.fragment)


def dead_links(page):
    return [
        f"{page.name}: {target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_no_link_or_anchor_is_dead():
    assert [link for page in PAGES for link in dead_links(page)] == []


def test_dead_links_are_told_from_live_ones(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `log`, again\n\n```\n# code\n```\n\n"
        "[a](#the-log-again) [b](page.md) [c](#code) ![d](gone.svg)\n\n|x|\n|-|\n|[e](gone.md)|\n"
    )
    dead = [link.rpartition("/")[2] for link in dead_links(page)]
    assert dead == ["page.md#code", "gone.svg#", "gone.md#"]


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


def test_every_page_named_in_code_config_units_or_scripts_exists():
    files = [path for folder in (*SOURCES, "tests") for path in (ROOT / folder).rglob("*")]
    files += [ROOT / name for name in ("Makefile", "pyproject.toml", "setup.cfg", "setup.py")]
    named = {
        (str(path.relative_to(ROOT)), page.decode())
        for path in files
        # What an earlier release wrote names that release's pages.
        if path.is_file() and not {"__pycache__", "releases"} & set(path.relative_to(ROOT).parts)
        for page in NAMED_PAGE.findall(path.read_bytes())
    }
    assert named
    assert sorted((path, page) for path, page in named if not (ROOT / page).is_file()) == []


def test_the_guide_is_under_5000_words():
    guide = [page for page in PAGES if page.is_relative_to(ROOT / "docs" / "guide")]
    assert 0 < sum(len(page.read_text(encoding="utf-8").split()) for page in guide) < 5000


@pytest.mark.parametrize("page", generate.PAGES, ids=lambda page: page.name)
def test_a_generated_page_is_current(page):
    assert page.read_text(encoding="utf-8") == generate.PAGES[page](), "run docs/generate.py"


def test_the_generated_pages_name_every_flag_and_key():
    flags = {
        flag
        for _, command in generate.commands(cli, "")
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--") and not parameter.hidden
    }
    assert flags - set(re.findall(r"--[\w-]+", generate.commands_page())) == set()
    example = (ROOT / "deploy/config.example.toml").read_text()
    keys = re.findall(r"(?m)^(\w+) = ", example)
    assert keys
    assert re.findall(r"(?m)^- `(\w+)=", generate.config_page()) == keys
