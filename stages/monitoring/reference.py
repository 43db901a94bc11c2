"""The episodes that a log is compared with."""

import logging
from dataclasses import dataclass

from ..config.corners import is_corner
from ..diagnostics.playback import simulating
from ..envs.playing.scoring import Match, score
from ..policy.loading import Found, policies_after
from ..promotion.standing import Judged
from ..store.entries import Confirmation
from ..store.results import Played, Profile
from ..store.run import Run

_FEWEST, _PLAYED = 20, 100

logger = logging.getLogger("tqcflow")


@dataclass(frozen=True)
class Expectation:
    scenario: str | None
    profiles: list[Profile]
    ours: Played
    baseline: Played | None
    confirmed: bool


def references(run: Run, found: Found, subject: Judged) -> list[Expectation]:
    """For the usual conditions with the corners of `env.randomize`, and for each scenario."""
    entry = subject.confirmation and run.log.read(subject.confirmation.entry)
    if isinstance(entry, Confirmation):
        stored = [
            Expectation(scenario, _of(ours, found), ours, theirs, True)
            for scenario, ours, theirs in entry.conditions()
        ]
        if len(stored[0].profiles) >= _FEWEST:
            stored[0].profiles.extend(
                x for c in stored if is_corner(c.scenario) for x in c.profiles
            )
            return [each for each in stored if each.profiles and not is_corner(each.scenario)]
    logger.info(
        "Round %d has no confirmed episodes to compare with, so the simulator plays %d.",
        *(found.round, _PLAYED),
    )
    config = run.config()
    policies = policies_after(run, found.round, config, run.state.spaces)
    match = Match(policies, range(_PLAYED), "confirm-0", profile_all=True)
    with simulating(in_process=False) as call:
        played = call(score, config, match, ())
    baseline = subject.score and subject.score.baseline
    return [Expectation(None, _of(played, found), played, baseline, False)]


def _of(played: Played, found: Found) -> list[Profile]:
    return [each for each in played.profiles if each.policy == found.name]
