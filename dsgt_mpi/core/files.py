"""Finding files, and writing them so that a failure loses nothing."""

import fcntl
import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dsgt_mpi.core.errors import InputError, require

RANK = re.compile(r"\{rank(?::(0\d+)d?)?\}")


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


def check_writable(path: Path) -> None:
    """Refuse, before the work starts, a file that could not be written after it."""
    with _writing(path):
        require(not path.is_dir(), f"cannot write {path}: it is a folder")
        require(not path.exists() or os.access(path, os.W_OK), f"cannot write {path}: it is read-only")
        if not _is_device(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()


def make_folder(path: Path) -> None:
    with _writing(path):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()


def lock(path: Path, *, wait: bool) -> BinaryIO:
    """An open file that keeps other processes out until it is closed, or until this process ends.

    Without ``wait``, raises `BlockingIOError` if another process holds it. Some file systems have no locks,
    such as Cray DVS and NFS without its lock daemon; there it keeps nobody out.
    """
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise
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
        target = path.resolve()
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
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
