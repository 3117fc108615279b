"""Tell whether a trace's waits come from a simulator."""

import gzip
import re
import zlib
from pathlib import Path

_HEAD_BYTES = 1 << 16
_SIMULATOR = re.compile(rb"^[ \t]*;[ \t]*(?:Computer|Installation):.*simulat", re.I | re.M)


def says_simulated(path: Path) -> bool:
    """Look in an SWF header. A pipe cannot be read twice, and so says nothing."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            head = (gzip.GzipFile(fileobj=file) if packed else file).read(_HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return False
    return _SIMULATOR.search(head) is not None
