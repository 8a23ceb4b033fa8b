"""A file's bytes as UTF-8 text."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path

from arraywise.dialect import option
from arraywise_core.errors import InputError

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}


def suffix_of(path: Path) -> str:
    """The suffix that names the format: ".tsv" for x.tsv.gz."""
    is_compressed = path.suffix.lower() in _DECOMPRESS
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    data = path.read_bytes()
    if decompress := _DECOMPRESS.get(path.suffix.lower()):
        try:
            return decompress(data)
        except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"it is not a whole {path.suffix} file: {error}") from None
    return data


def read_utf8(path: Path, encoding: str | None) -> bytes:
    data = read_bytes(path)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    advice = f"save it as UTF-8, or give its encoding, as in {option('encoding', 'cp1252')}"
    try:
        if encoding or not data.isascii():  # ASCII is UTF-8 already, and large files mostly are
            data = data.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}", "encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {error.encoding} text; {advice}", "encoding"
        ) from None
    if (position := data.find(0)) >= 0:
        line = data.count(b"\n", 0, position) + 1
        raise InputError(f"line {line} holds a NUL, which text does not; {advice}", "encoding")
    return data
