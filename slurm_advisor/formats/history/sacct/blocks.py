"""A dump as it goes from the splitters to the readers: some thousand rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from slurm_advisor.formats.history.sacct.bulk import Column, column_of
from slurm_advisor.formats.history.sacct.fields import places_read

Block = dict[str, Column]  # by each field's key
_BLOCK_ROWS = 8192


def blocks_of(rows: Iterable[Sequence[str]], keys: Sequence[str]) -> Iterator[Block]:
    places, rows = places_read(keys), iter(rows)
    while some := list(islice(rows, _BLOCK_ROWS)):
        yield {key: column_of([row[place] for row in some]) for key, place in places.items()}
