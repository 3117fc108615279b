"""Turn a path into bytes or text, gzipped or not."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slurm_advisor.errors import InputError

MAX_BYTES = 2 << 30  # once unpacked
MAX_EXPANSION = 300  # real histories pack 5 to 40 times; a run of one byte packs 1,000 times
_TRUSTED_BYTES = 32 << 20  # up to here, any expansion is harmless
_BLOCK_BYTES = 8 << 20
_OTHER_PACKINGS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet workbook",
    b"\xfd7zXZ\x00": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
}

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath, *, max_bytes: int = MAX_BYTES) -> bytes:
    """Read a whole file or pipe, unpacking gzip whatever its name."""
    blocks, size = [], 0
    try:
        with Path(path).open("rb") as file:
            stated = os.fstat(file.fileno()).st_size
            _check_size(path, stated, max_bytes)
            while block := file.read(max(stated - size, _BLOCK_BYTES)):
                blocks.append(block)
                size += len(block)
                _check_size(path, size, max_bytes)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from None
    data = b"".join(blocks)
    return _unpack(path, data, max_bytes) if data.startswith(b"\x1f\x8b") else data


def read_text(path: FilePath, *, max_bytes: int = MAX_BYTES) -> str:
    return text_of(path, read_bytes(path, max_bytes=max_bytes))


def text_of(path: FilePath, data: bytes) -> str:
    """Read UTF-8, or UTF-16 with its mark. Invalid bytes become U+FFFD, and CRLF becomes LF."""
    for magic, what in _OTHER_PACKINGS.items():
        if data.startswith(magic):
            raise InputError(f"{path}: it is {what}; give plain text or gzip")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    del data
    if "\r" not in text:
        return text
    # A lone CR amid LF line ends is part of somebody's job name.
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    """Split at newlines alone, and without a second copy of the whole text."""
    while start < len(text):
        end = text.find("\n", start + 2**18)
        end = len(text) - text.endswith("\n") if end < 0 else end
        yield from text[start:end].split("\n")
        start = end + 1


@contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Put the file's name before a parser's complaint."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _unpack(path: FilePath, packed: bytes, max_bytes: int) -> bytes:
    source, unpacked = io.BytesIO(packed), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=source) as file:
            while block := file.read(_BLOCK_BYTES):
                unpacked.write(block)
                _check_size(path, unpacked.tell(), max_bytes)
                if unpacked.tell() > max(_TRUSTED_BYTES, MAX_EXPANSION * source.tell()):
                    raise InputError(
                        f"{path}: it unpacks to over {MAX_EXPANSION} times its size, like a gzip "
                        "bomb; if you trust it, gunzip it first"
                    )
    except EOFError:
        raise InputError(f"{path}: the gzip file is cut off; copy it again") from None
    except (OSError, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged: {error}") from None
    return unpacked.getvalue()


def _check_size(path: FilePath, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path}: it is larger than the limit of {max_bytes / 2**20:,.0f} MiB")
