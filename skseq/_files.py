"""Reading text files, plain or gzipped, and writing files in one step."""

import codecs
import gzip
import math
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

FilePath = str | os.PathLike[str]

MAX_LINE = 1_000_000

# Real text shrinks under 30-fold. Past the first characters, a gzipped file may not shrink more.
MAX_SHRINKING, _FIRST = 200, 1 << 24


def read_lines(
    path: FilePath, encoding: str, descriptor: int | None = None
) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, without its ending or a byte order mark.

    With a file `descriptor`, that is read, and `path` only names it in errors.
    """
    opener: Any = gzip.open if _is_gzip(path) else open
    if descriptor is not None:
        opener = lambda _, mode, encoding: open(descriptor, mode, encoding=encoding, closefd=False)  # noqa: E731, SIM115
    advice = (
        f"{path} is not {encoding} text. Pass its encoding, such as encoding='latin-1' or "
        "encoding='utf-16'; a gzipped file's name must end in .gz"
    )
    is_packed = descriptor is None and _is_gzip(path) and os.path.isfile(path)
    room = max(MAX_SHRINKING * os.path.getsize(path), _FIRST) if is_packed else math.inf
    try:
        with opener(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if "\0" in line:  # UTF-16 without a mark is valid UTF-8
                    raise ValueError(advice)
                if len(line) > MAX_LINE:
                    raise ValueError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
                if (room := room - len(line)) < 0:
                    raise ValueError(
                        f"{path} unpacks to over {MAX_SHRINKING} times its size. If that is right, "
                        "unpack it first"
                    )
                yield number, line.rstrip("\n").removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(advice) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def write_lines(path: FilePath, lines: Iterable[str], encoding: str) -> None:
    """Write a file in one step, so that a failure leaves what was there."""
    data = codecs.encode("".join(f"{line}\n" for line in lines), encoding)
    data = gzip.compress(data, mtime=0) if _is_gzip(path) else data
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once it is whole."""
    target = Path(path)
    if target.exists() and not target.is_file():  # such as /dev/stdout
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _is_gzip(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")
