"""Failures that are reported as a message, without a traceback."""


class TqcflowError(Exception):
    """A failure whose message says what is wrong, where, and what to do."""

    exit_status = 1
    may_pass = False
    """Whether trying again can help."""


class InputError(TqcflowError, ValueError):
    """A wrong setting, file or address."""

    exit_status = 2


class StoreError(TqcflowError, RuntimeError):
    """The store did not answer, or refused to read or write."""

    may_pass = True


class DamagedRunError(TqcflowError, RuntimeError):
    """A run's log or files are missing or altered."""


class SimulatorError(TqcflowError, RuntimeError):
    """The simulator raised, died or hung."""

    may_pass = True


class SimulatorOutputError(SimulatorError):
    """The simulator returned something unusable, and will again from the same seed."""

    may_pass = False


class RunnerError(TqcflowError, RuntimeError):
    """The container or job that a stage ran in failed."""

    may_pass = True


class DivergedError(TqcflowError, RuntimeError):
    """Training produced a value that is not finite."""


def rebuild(kind: str, message: str) -> TqcflowError:
    """The error that another process reported by its class's name."""
    known = globals().get(kind)
    if isinstance(known, type) and issubclass(known, TqcflowError):
        return known(message)
    return RunnerError(f"{kind}: {message}")
