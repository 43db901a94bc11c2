"""Noticing that what a run serves has changed, and saying so."""

import logging
from dataclasses import dataclass

from .champions import Promotion
from .run import Run
from .serving import Served, served
from .verdict import describe_score

logger = logging.getLogger("tqcflow")


@dataclass(frozen=True)
class News:
    promotions: list[Promotion]
    breach: Served | None
    """The served round, if it has just been found in breach."""


class Watcher:
    """It reports what has happened since it was made or last asked, whoever did it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reported, self._served = len(run.state.champions.promotions), served(run.state)

    def report(self) -> News:
        """Log each change in what this process knows of the run, and return them."""
        promotions = self._run.state.champions.promotions[self._reported :]
        before, now = self._served, served(self._run.state)
        self._reported, self._served = self._reported + len(promotions), now
        for each in promotions:
            subject = f"Round {each.round} is now" if each.round else "No round is any longer"
            logger.info("%s promoted: %s.", subject, each.reason)

        if not now.judgement or now.judgement == before.judgement:
            return News(promotions, None)
        if not promotions:
            score = describe_score(now.judgement, now.rules.metric)
            logger.info("Round %d played again under today's rules, with %s.", now.round, score)
        if not now.breach:
            return News(promotions, None)
        logger.warning("round %d is still served, but in breach: %s.", now.round, now.breach)
        return News(promotions, now)
