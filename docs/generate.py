"""Write the manual's pages of flags and config keys from the code."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from functools import reduce
from pathlib import Path

import click
from slurm_advisord.agent.main import command as agent
from slurm_advisord.main import command as daemon

from slurm_advisor.cli.main import cli
from slurm_advisor.model.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "<!-- Written by docs/generate.py. Do not edit. -->"
_HEADING = re.compile(r"\[([\w.]+)\] *(?:# (.*))?")
_KEY = re.compile(r"(\w+) = (.*?)(?:  +# (.*))?")


def commands(command: click.Command, name: str) -> Iterator[tuple[str, click.Command]]:
    if not isinstance(command, click.Group):
        yield name, command
        return
    context = click.Context(command)
    for each in command.list_commands(context):
        if below := command.get_command(context, each):
            yield from commands(below, f"{name} {each}".strip())


def flags(command: click.Command) -> dict[str, str]:
    """Return each flag's line of the page, and its long name."""
    context = click.Context(command, **command.context_settings)
    lines = {}
    for option in command.params:
        record = option.get_help_record(context)
        if isinstance(option, click.Option) and record and option.name != "version":
            text = re.sub(r"(\d+)<=x<=(\d+)", r"\1-\2", " ".join(record[1].split()))
            lines[f"- `{record[0]}` {text}".strip()] = option.opts[-1]
    return lines


def commands_page() -> str:
    found = [*commands(cli, ""), ("slurm-advisord", daemon), ("slurm-advisor-agent", agent)]
    uses = Counter(line for _, command in found for line in flags(command))
    # A name such as --format has several meanings. Only its commonest can stand for it.
    names = {line: name for _, command in found for line, name in flags(command).items()}
    commonest = {names[line]: line for line, count in reversed(uses.most_common()) if count > 1}
    shared = [commonest[name] for name in sorted(commonest)]
    parts = ["# Commands and flags", NOTICE, "## Shared flags", "\n".join(shared)]
    for name, command in found:
        usage = command.collect_usage_pieces(click.Context(command))[1:]
        own = [line for line in flags(command) if line not in shared]
        if also := [f"`{flag}`" for line, flag in flags(command).items() if line in shared]:
            own.append(f"- Shared: {', '.join(also)}")
        summary = " ".join((command.help or "").split("\n\n")[0].split())
        parts += [f"## {' '.join([name, *usage])}", summary, "\n".join(own)]
    return "\n\n".join(parts) + "\n"


def key_range(table: str, key: str) -> str:
    owner = reduce(getattr, filter(None, table.split(".")), Settings())
    bounds = next((field.metadata for field in fields(owner) if field.name == key), {})
    return f" [{bounds['ge']}-{bounds['le']}]" if "ge" in bounds else ""


def config_page() -> str:
    """The example config gives the words, and a test holds its keys and defaults to the code's."""
    lines = [
        f"# Config keys\n\n{NOTICE}\n",
        "`--config` takes a TOML file like [the example](../../deploy/config.example.toml). "
        "Every key is optional. Each is shown with its default, and its range in brackets.\n",
    ]
    table = ""
    for line in (ROOT / "deploy/config.example.toml").read_text().splitlines():
        if heading := _HEADING.fullmatch(line):
            table, comment = heading.groups()
            lines.append(f"\n## `[{table}]`\n")
            lines += [f"{comment[0].upper()}{comment[1:]}.\n"] if comment else []
        elif entry := _KEY.fullmatch(line):
            key, default, comment = entry.groups()
            said = f": {comment}" if comment else ""
            lines.append(f"- `{key}={default}`{said}{key_range(table, key)}")
    page = "\n".join(lines) + "\n"
    return re.sub(r"docs/([\w/]+/(\w+))\.md", r"[\2](../\1.md)", page)


PAGES = {
    ROOT / "docs/reference/commands.md": commands_page,
    ROOT / "docs/reference/config.md": config_page,
}

if __name__ == "__main__":
    for path, text_of in PAGES.items():
        path.write_text(text_of(), encoding="utf-8")
