"""Noticing that what a run serves has changed, and saying so."""

import logging
from dataclasses import dataclass

from ..store.promotions import Promotion
from ..store.run import Run
from .standing import Judged, served
from .verdict import describe_score

logger = logging.getLogger("tqcflow")


@dataclass(frozen=True)
class News:
    promotions: list[Promotion]
    breach: Judged | None
    """The promoted round, if it has just been found in breach."""


class Watcher:
    """It reports what has happened since it was made or last asked, whoever did it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reported, self._served = len(run.state.promotions.changes), served(run.state)

    def report(self) -> News:
        """Log each change in what this process knows of the run, and return them."""
        promotions = self._run.state.promotions.changes[self._reported :]
        before, now = self._served, served(self._run.state)
        self._reported, self._served = self._reported + len(promotions), now
        for each in promotions:
            subject = f"Round {each.round} is now" if each.round else "No round is any longer"
            logger.info("%s promoted: %s.", subject, each.reason)
        if now and now.score and not promotions and now.score != (before and before.score):
            score = describe_score(now.score, now.rules.metric)
            logger.info("Round %d played again under today's rules, with %s.", now.round, score)
        known = before and now and (before.round, before.breach) == (now.round, now.breach)
        if not now or now.standing != "breach" or known:
            return News(promotions, None)
        logger.warning("round %d is in breach: %s.", now.round, now.breach)
        return News(promotions, now)
