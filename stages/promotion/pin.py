"""Promoting a round by hand."""

from ..store.entries import Pin
from ..store.run import Run
from ..store.state import State


def pin(run: Run, round: int | None, reason: str | None = None) -> Pin | None:
    """Pin a round, or with None let evaluations decide again. Returns the entry, if it is news."""

    def decide(state: State) -> Pin | None:
        if round is not None:
            for checkpoint in run.require_trained(round).checkpoint.values():
                run.load(checkpoint.policy)  # what is served next must be there
        default = "it was pinned by hand" if round else "evaluations decide again"
        return None if state.pinned == round else Pin(round=round, reason=reason or default)

    return run.log.commit(decide)
