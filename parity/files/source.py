"""Support shared by all readers: decompression, size limits, table selection and error translation."""

import importlib
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from parity.errors import ParityError

MAX_BYTES = 500_000_000
MAX_CELLS = 100_000_000

_CHUNK_BYTES = 1 << 20
# The modules of `compression`. rdata would also decompress an R file, but with no limit on the size of the result.
_CODECS_BY_MAGIC = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY&SY": "bz2", rb"\xfd7zXZ": "lzma", rb"\x28\xb5\x2f\xfd": "zstd"}


def read_content(path: Path) -> bytes:
    """Return the bytes of the file at `path`, decompressed if it is in gzip, bzip2, xz or zstd format."""
    try:
        check_byte_count(path.stat().st_size)
        with path.open("rb") as file:
            content = _read_within_limit(file)
    except OSError as error:
        raise ParityError(f"cannot be read: {error.strerror}") from None
    codec_name = next((name for magic, name in _CODECS_BY_MAGIC.items() if re.match(magic, content)), None)
    return _decompress(content, codec_name) if codec_name else content


def _decompress(content: bytes, codec_name: str) -> bytes:
    try:
        codec = importlib.import_module(f"compression.{codec_name}")
    except ImportError:  # Each codec is an optional part of a Python build.
        raise ParityError(f"the file is compressed with {codec_name}, which this build of Python lacks") from None
    try:
        return _read_within_limit(codec.open(io.BytesIO(content)))
    except ParityError:
        raise
    except Exception as error:  # The codecs' errors have no common base class.
        raise ParityError(f"the file is compressed, but corrupt or truncated ({error})") from None


def _read_within_limit(stream: io.BufferedIOBase) -> bytes:
    buffer = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        check_byte_count(buffer.tell() + len(chunk))
        buffer.write(chunk)
    return buffer.getvalue()


def check_byte_count(byte_count: int) -> None:
    """Raise `ParityError` if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise ParityError(f"the file holds more than the limit of {MAX_BYTES:,} bytes: save only the columns needed")


def check_cell_count(cell_count: int) -> None:
    """Raise `ParityError` if `cell_count` exceeds `MAX_CELLS`."""
    if cell_count > MAX_CELLS:
        raise ParityError(
            f"the table spans {cell_count:,} cells, and the limit is {MAX_CELLS:,}: save only the cells needed"
        )


def select_table_name(names: Collection[str], table: str | None, table_kind: str) -> str:
    """Return `table` if it is in `names`, or the only name if `table` is None. Errors call a table `table_kind`."""
    quoted_names = ", ".join(map(repr, names))
    if not names:
        raise ParityError(f"the file has no {table_kind} with data")
    if table is None:
        if len(names) > 1:
            raise ParityError(
                f"the file has several {table_kind}s: choose one of {quoted_names} with the option `table`"
            )
        return next(iter(names))
    if table not in names:
        raise ParityError(f"the file has no {table_kind} {table!r}: it has {quoted_names}")
    return table


@contextmanager
def translate_decoder_errors(format_name: str) -> Iterator[None]:
    """Convert any exception to `ParityError`, because a third-party decoder can raise anything on corrupt input."""
    try:
        yield
    except ParityError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in a Rust extension does not derive from Exception.
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise ParityError(f"cannot be read as {format_name}, and may be corrupt or truncated ({reason})") from None
