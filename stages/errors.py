"""Failures that are reported as a message, without a traceback."""


class TqcflowError(Exception):
    """A failure whose message says what is wrong, where, and what to do."""

    exit_status = 1


class InputError(TqcflowError, ValueError):
    """A wrong setting, file or address. Trying again cannot help."""

    exit_status = 2


class StoreError(TqcflowError, RuntimeError):
    """The store did not answer, or refused to read or write."""


class DamagedRunError(TqcflowError, RuntimeError):
    """A run's log or files are missing or altered."""


class SimulatorError(TqcflowError, RuntimeError):
    """The simulator raised, died, hung or returned something unusable."""


class DivergedError(TqcflowError, RuntimeError):
    """Training produced a value that is not finite."""
