"""The failures that a user can act on. Each carries the command's exit status."""


class DsgtError(Exception):
    """Base of this package's errors. Under MPI, every rank raises the same one."""

    exit_status = 1


class InputError(DsgtError, ValueError):
    """An option, a file or a user's function cannot be used."""

    exit_status = 2


class NoRegionError(DsgtError):
    """The run or the data cannot support a confidence region."""

    exit_status = 3


class DivergenceError(NoRegionError):
    """The iterates grew without bound."""


class StoppedError(DsgtError):
    """A signal stopped the job after a save. The same call resumes it."""

    exit_status = 75


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
