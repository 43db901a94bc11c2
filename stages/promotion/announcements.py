"""Noticing that what a run serves has changed, and saying so."""

import logging

from ..store.run import Run
from .standing import served
from .verdict import describe_score

logger = logging.getLogger("tqcflow")


class Watcher:
    """It reports what has happened since it was made or last asked, whoever did it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reported = len(run.state.promotions.changes)
        self._served = served(run.state)

    def report(self) -> None:
        """Log each change in what this process knows of the run."""
        promotions = self._run.state.promotions.changes[self._reported :]
        before = self._served
        now = served(self._run.state)
        self._reported += len(promotions)
        self._served = now
        for each in promotions:
            subject = f"Round {each.round} is now" if each.round else "No round is any longer"
            logger.info("%s promoted: %s.", subject, each.reason)
        if now and now.score and not promotions and now.score != (before and before.score):
            score = describe_score(now.score, now.rules.metric)
            logger.info("Round %d played again under today's rules, with %s.", now.round, score)
        known = before and now and (before.round, before.breach) == (now.round, now.breach)
        if now and now.standing == "breach" and not known:
            logger.warning("round %d is in breach: %s.", now.round, now.breach)
