"""Failures that are reported as a message, and the data that carries one between processes."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Place:
    """A moment in an episode. Step 0 is its reset."""

    episode: str
    seed: int
    step: int

    @property
    def moment(self) -> str:
        return f"step {self.step}" if self.step else "reset"

    def __str__(self) -> str:
        return f"episode {self.episode}, seed {self.seed}, {self.moment}"


class TqcflowError(Exception):
    """A failure whose message says what is wrong, where, and what to do."""

    exit_status = 1
    may_pass = False
    """Whether trying again can help."""

    def __init__(self, cause: str, place: Place | None = None) -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause, self.place = cause, place

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.place)

    def reworded(self, change: Callable[[str], str]) -> Self:
        """The same kind of error in the same place, with `change` applied to its cause."""
        return type(self)(change(self.cause), self.place)


class InputError(TqcflowError, ValueError):
    """A wrong setting, file or address."""

    exit_status = 2


class UnboundedActionsError(InputError):
    """`env.action_bounds` would make the simulator usable."""


class IsVectorError(InputError):
    """`env.vector` would make the simulator usable."""


class UnreachableError(InputError):
    """The store failed its first check. The address may be wrong, or the server may be away."""

    may_pass = True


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


class WorkerDiedError(SimulatorError):
    """A worker process crashed or exited. `cause` says how."""


class WorkerKilledError(WorkerDiedError):
    """Something else sent a worker SIGKILL, which says nothing about the episode that it played."""


class CloseTimeoutError(SimulatorError):
    """A simulator whose work was done hung in `close`."""


class UserCodeError(SimulatorError):
    """A callback, post-processor or connector raised. No episode is skipped for it."""


class ControllerError(SimulatorError):
    """The baseline or a fallback raised, as a solver sometimes does."""

    may_pass = False


class UnusableActionError(InputError, ControllerError):
    """The baseline or a fallback gave no usable action."""


class RunnerError(TqcflowError, RuntimeError):
    """The container or job that a stage ran in failed."""

    may_pass = True


class DivergedError(TqcflowError, RuntimeError):
    """Training produced a value that is not finite."""


def error_to_data(error: Exception) -> dict[str, Any]:
    """An error's kind, cause and place as JSON, for a container's or a job's reply."""
    if isinstance(error, TqcflowError):
        place = error.place and asdict(error.place)
        return {"kind": type(error).__name__, "cause": error.cause, "place": place}
    return {"kind": "RunnerError", "cause": f"{type(error).__name__}: {error}", "place": None}


def error_from_data(data: dict[str, Any]) -> TqcflowError:
    """The inverse of `error_to_data`. A kind from a newer release becomes a RunnerError."""
    kind = globals().get(data["kind"])
    if not (isinstance(kind, type) and issubclass(kind, TqcflowError)):
        kind = RunnerError
    return kind(data["cause"], data["place"] and Place(**data["place"]))
