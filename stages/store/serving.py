"""What a run serves, and how that stands under today's rules. Everything else reads it here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..config.resolve import differences
from ..config.rules import JUDGES
from .champions import Champion, Judgement
from .checks import Rules, objections
from .state import State
from .steps import Step

Standing = Literal["none", "unjudged", "breach", "fit"]


@dataclass(frozen=True)
class Served:
    round: int | None
    pinned: bool
    rules: Rules
    judgement: Judgement | None
    """How the round played under today's rules, if it has."""
    breach: str | None
    """The rules that it then broke, in words."""

    @property
    def standing(self) -> Standing:
        if self.round is None:
            return "none"
        if self.judgement is None:
            return "unjudged"
        return "breach" if self.breach else "fit"


def served(state: State) -> Served:
    assert state.current
    config, champion = state.current.config, state.champions.current
    rules, judgement = Rules.of(config), champion and judged_under(state, champion, config)
    breach = judgement and ("; ".join(objections(judgement, rules)) or None)
    return Served(state.promoted_round, state.pinned is not None, rules, judgement, breach)


def judged_under(state: State, champion: Champion, config: Mapping[str, Any]) -> Judgement | None:
    """The champion's results, if they are from this config's rules and the newest simulator."""
    found = champion.judgement
    if not found or found.simulator != state.simulator:
        return None
    return None if differences(state.configs[found.config], config, JUDGES) else found


def awaits_judgement(state: State) -> int | None:
    """The promoted round, if it has not played under today's rules."""
    champion = state.champions.current
    if champion and state.current and not judged_under(state, champion, state.current.config):
        return champion.number
    return None


def is_review(state: State, step: Step) -> bool:
    """Whether a step judges the promoted round anew, as opposed to deciding on a new round."""
    if step.stage != "evaluate" or step.rerun or step.round != awaits_judgement(state):
        return False
    return step.round != state.last_trained or state.has(step)
