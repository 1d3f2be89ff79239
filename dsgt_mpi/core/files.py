"""Finding files, and writing them so that a failure loses nothing."""

import fcntl
import glob
import math
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dsgt_mpi.core.errors import InputError, require

RANK = re.compile(r"\{rank(?::(0\d+)d?)?\}")
CHECKPOINT_FILES = re.compile(r"checkpoint\.json|\.lock|save-\d+-rank-\d+\.npz")
LOCK_POLL = 0.05


def matching(pattern: str) -> list[str]:
    """The files of a name, a glob, or a ``{rank}`` pattern for any rank; if there are none, the pattern itself."""
    found = [] if os.path.lexists(pattern) else glob.glob(RANK.sub("[0-9]*", pattern))  # noqa: PTH207
    return sorted(found) or [pattern]


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _is_device(path: Path) -> bool:
    """Such as a pipe, or /dev/stdout even when the shell has pointed it at a file."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))


def real(path: str | os.PathLike[str]) -> Path:
    """As `Path.resolve`, which before Python 3.13 raises on a loop of links."""
    return Path(os.path.realpath(path))


def as_path(name: str, value: object) -> Path:
    """A user's path. ``Path("")`` would quietly mean the current folder."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise InputError(f"{name} must be a path, not {value!r:.60}")
    return Path(text)


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.{os.getpid()}.partial")


def check_writable(path: Path) -> None:
    """Refuse, before the work starts, a result's file that could not be written after it, or that would do harm."""
    with _writing(path):
        target = real(path)
        require(not path.is_dir(), f"cannot write {path}: it is a folder")
        require(not path.exists() or os.access(path, os.W_OK), f"cannot write {path}: it is read-only")
        if CHECKPOINT_FILES.fullmatch(target.name):
            in_use = (target.parent / ".lock").exists() or any(target.parent.glob("save-*-rank-*.npz"))
            require(not in_use, f"cannot write {path}: it belongs to a checkpoint; name another output")
        if not _is_device(path):
            with suppress(FileNotFoundError):
                target.stat()  # fails on a loop of links
            _partial(target).touch()
            _partial(target).unlink()


def make_folder(path: Path) -> None:
    with _writing(path):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()


def lock(path: Path, *, wait: float = math.inf) -> BinaryIO:
    """An open file that keeps other processes out until it is closed, or until this process ends.

    Raises `BlockingIOError` if another process still holds it after ``wait`` seconds. Some file systems have
    no locks, such as Cray DVS and NFS without its lock daemon; there it keeps nobody out.
    """
    with _writing(path):
        file = path.open("ab")
    deadline = time.monotonic() + wait
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                file.close()
                raise
            time.sleep(LOCK_POLL)
            continue
        except OSError:
            pass
        return file


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is whole and on disk."""
    with _writing(path):
        if _is_device(path):
            with path.open("ab") as file:
                yield file
            return
        target = real(path)
        partial = _partial(target)
        try:
            with partial.open("wb") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
            folder = os.open(target.parent, os.O_RDONLY)
            with suppress(OSError):  # some network file systems cannot sync a folder
                os.fsync(folder)
            os.close(folder)
        finally:
            partial.unlink(missing_ok=True)
