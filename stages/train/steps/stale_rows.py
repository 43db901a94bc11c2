"""Leaving out the rows of an earlier simulator, which would hold learning back."""

from ..training import Training

_FEWEST = 2000  # rows. Stale ones make up the number, so that a first round is not overfitted.


def prepare(training: Training) -> None:
    fresh, fades = (
        training.progress.rows_since_change,
        training.config.env.on_change == "fade_replay",
    )
    training.replay.window = max(fresh, _FEWEST) if fades and fresh else None
