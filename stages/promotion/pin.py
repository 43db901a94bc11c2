"""Promoting a round by hand."""

from ..errors import InputError
from ..store.entries import Pin
from ..store.run import Run
from ..store.state import State


def pin(run: Run, round: int | None, reason: str | None = None) -> Pin | None:
    """Pin a round, or with None let evaluations decide again. Returns the entry, if it is news."""

    def decide(state: State) -> Pin | None:
        if round is not None:
            train = state.trained(round)
            if train is None:
                raise InputError(
                    f"{run.url} has no trained round {round}; it has {state.last_trained}."
                )
            for checkpoint in train.checkpoint.values():
                run.load(checkpoint.policy)  # what is served next must be there
        default = "it was pinned by hand" if round else "evaluations decide again"
        return None if state.pinned == round else Pin(round=round, reason=reason or default)

    return run.log.commit(decide)
