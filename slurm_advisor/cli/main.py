"""Find the command, run it, and turn failures into one line and an exit code."""

import gc
import importlib
import os
import sys

import click

from slurm_advisor import __version__
from slurm_advisor.cli.reports.text import printable
from slurm_advisor.errors import AdvisorError

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# The summaries stand here so that --help imports no command.
COMMANDS = {
    "dry-run": "Show the advice and what it should gain. Changes nothing.",
    "replay": "Show what the advisor would have done for a past history.",
    "impact": "Show what advice has really gained, and who lost.",
    "calibrate": "Find the caps, outages and priorities that explain a past history.",
    "explain": "Say why a job waits, when it should start, and what would help.",
    "report": "Show how fair the queue has been to each user and account.",
    "tune": "Say why jobs wait, and what to change. Changes nothing.",
    "classify": "Show which jobs are bound by CPU, by memory and by I/O.",
    "train": "Learn a node choice from a past history, and test it. Changes nothing.",
    "train-score": "Learn the order's weights from a past history. Changes nothing.",
    "workflow": "Plan a graph of tasks on unequal hosts, and run it.",
    "doctor": "Check access and Slurm's settings, and say what to change.",
    "compile": "Compile the planner once, for all users of this installation.",
    "snapshot": "Save what dry-run reads to a file.",
    "apply": "Give Slurm one round of advice.",
    "revert": "Take back everything that we set.",
    "status": "Show whether the daemon runs, and its last round.",
    "log": "Show what we did to a job, and why.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"slurm_advisor.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="slurm-advisor")
def cli() -> None:
    """Make a Slurm cluster's queue shorter and fairer. Start with: dry-run --demo"""


def main() -> None:
    # BLAS starts a spinning thread for each core, which our small matrices never repay.
    if sys.argv[1:2] != ["workflow"]:  # whose jobs inherit the environment
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules and a long queue are a million objects, none of them garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        run_command(cli, "slurm-advisor")
    finally:
        gc.freeze()  # or Python searches them all again as it exits


def run_command(command: click.Command, name: str) -> None:
    def fail(message: str, exit_code: int) -> int:
        click.echo(f"{name}: {printable(message)}", err=True)
        return exit_code

    try:
        status = command(prog_name=name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        status = fail(" ".join(error.format_message().split()), error.exit_code)
    except click.Abort:
        status = fail("interrupted", 1)
    except AdvisorError as error:
        status = fail(str(error), error.exit_code)
    except OSError as error:
        status = fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    sys.exit(status or 0)
