"""Find the largest item of a range in logarithmic time, while items come and go.

A tree has twice as many entries as there are `sizes`. Each names the largest item below it, or -1.
"""

from slurm_advisor.compiled import Floats, Ints, inlined, inner


@inner
def set_leaf(tree: Ints, sizes: Floats, place: int, item: int) -> None:
    """Put an item in its own place, or with -1 take it out."""
    at = len(sizes) + place
    tree[at] = item
    while at > 1:
        at //= 2
        tree[at] = _larger(sizes, tree[2 * at], tree[2 * at + 1])


@inner
def largest_of(tree: Ints, sizes: Floats, first: int, end: int, best: int) -> int:
    """Return the largest of `best` and the items from `first` up to `end`."""
    first, end = first + len(sizes), end + len(sizes)
    while first < end:
        if first % 2:
            best = _larger(sizes, best, tree[first])
        if end % 2:
            best = _larger(sizes, best, tree[end - 1])
        first, end = (first + 1) // 2, end // 2
    return best


@inlined
@inner
def _larger(sizes: Floats, one: int, other: int) -> int:
    return other if one < 0 or (other >= 0 and sizes[other] > sizes[one]) else one
