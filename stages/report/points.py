"""A round's metrics as the points that a tracker is sent."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from ..config.model import fingerprint
from ..store.state import State
from .curves import numbers_in
from .summary import summarize_evaluation, summarize_round


class TrackedMetrics(NamedTuple):
    """What a round's training, or its evaluation, added. The log alone decides every field."""

    place: tuple[int, int]
    """The round, and 0 or 1."""
    step: int
    time: float
    metrics: dict[str, float]


def points_from(state: State, first: int) -> Iterator[TrackedMetrics]:
    """Of the trained rounds from this one on. A run that has taken no step counts rounds."""
    for number in range(max(first, 1), state.last_trained + 1):
        this_round = state.rounds[number - 1]
        summary = summarize_round(state, this_round)
        if this_round.evaluation:  # as it was decided then, since a point is sent only once
            summary["evaluation"] = summarize_evaluation(this_round.evaluation)
        metrics = {"/".join(k): x for k, x in numbers_in(summary)}
        collects = state.configs[this_round.config]["rollout"]["steps"]
        step = state.steps_through(number) + (0 if collects else number)
        for part, entry in enumerate((this_round.train, this_round.evaluation)):
            if entry:
                scored = ("evaluation/", "seconds/evaluate")
                own = {name: x for name, x in metrics.items() if name.startswith(scored) == part}
                yield TrackedMetrics(
                    (number, part), step, datetime.fromisoformat(entry.time).timestamp(), own
                )


def tracked_name(url: str) -> str:
    name = re.sub(r"[^\w-]+", "-", url.rpartition("/")[2])
    return f"{name}-{fingerprint(url)[:6]}"
