"""What the readers share: mending odd figures, with a warning, and sizing edges by files."""

from collections import defaultdict
from dataclasses import replace
from statistics import median
from typing import Any

from slurm_advisor.formats.workflow.values import figure_of
from slurm_advisor.model.workflow import Task, Workflow, workflow_of

ASSUMED_RUN_S = 60.0


class Draft:
    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.edges: dict[tuple[str, str], float | None] = {}  # None: as the files say
        self.reads: dict[str, set[str]] = defaultdict(set)  # by task
        self.writes: dict[str, dict[str, float]] = defaultdict(dict)
        self._oddities: dict[str, list[str]] = defaultdict(list)

    def note(self, oddity: str, place: str) -> None:
        self._oddities[oddity].append(place)

    def recorded(self, value: Any, what: str, place: str) -> float:
        """Take a figure that a program wrote. Generators draw some below zero."""
        found = figure_of(value, f"{place}: {what}")
        if found < 0:
            self.note(f"negative {what}s count as zero", place)
        return max(0.0, found)

    def finish(self, name: str) -> Workflow:
        known = [task.run_s for task in self.tasks if task.run_s is not None]
        usual_s = median(known) if known else ASSUMED_RUN_S
        for at, task in enumerate(self.tasks):
            if task.run_s is None and not task.run_s_on:
                self.note(f"tasks with no run time count as {usual_s:g} s", f"task {task.id!r}")
                self.tasks[at] = replace(task, run_s=usual_s, run_is_guessed=True)
        edges = (
            (parent, child, self._carried(parent, child) if size is None else size)
            for (parent, child), size in self.edges.items()
        )
        warnings = (
            f"{oddity}: {len(places):,}, the first in {places[0]}"
            for oddity, places in self._oddities.items()
        )
        return workflow_of(name, self.tasks, edges, warnings)

    def _carried(self, parent: str, child: str) -> float:
        written = self.writes[parent]
        return sum(written[file] for file in sorted(written.keys() & self.reads[child]))
