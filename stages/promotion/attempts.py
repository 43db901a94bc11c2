"""An attempt at confirmation: its plan, how far it has come, and when it is over."""

from collections.abc import Sequence

from ..config.model import EvaluateConfig
from ..config.proof import UNSEEN, attempt_significance, clean_episodes, episodes_needed
from ..errors import InputError
from ..store.entries import Analysis, Attempt, ConfirmationPart
from ..store.results import Finding
from ..store.run import Run
from ..store.state import State
from .findings import Sample, all_hold, all_kept, assess, broken
from .standing import Criteria

_FIRST_GLANCE = 10  # episodes


def plan_analyses(
    settings: EvaluateConfig, number: int, test_cases: int | None, episodes: int | None = None
) -> list[Analysis]:
    """None, if too few episodes are allowed. With `episodes`, only all of those can confirm.

    Each analysis that can confirm has twice the episodes of the one before, and half of its
    significance level. Earlier ones can only give up, so they spend none. Test cases are all
    judged in one analysis.

    """
    significance = attempt_significance(settings.confidence, number)
    most = most_episodes(settings, test_cases, episodes)
    if episodes_needed(settings, significance, bool(test_cases))[0] > most:
        return []
    if test_cases:
        return [Analysis(episodes=most, significance=significance)]
    analyses = []
    size = episodes or episodes_needed(settings, significance / 2)[0]
    while size < most:
        significance /= 2
        analyses.append(Analysis(episodes=size, significance=significance))
        size *= 2
    analyses.append(Analysis(episodes=most, significance=significance))
    while (size := analyses[0].episodes // 2) >= _FIRST_GLANCE:
        analyses.insert(0, Analysis(episodes=size, significance=0))
    return analyses


def most_episodes(settings: EvaluateConfig, test_cases: int | None, episodes: int | None) -> int:
    most = episodes or settings.max_episodes
    return min(most, test_cases or most)


def shortfall(
    settings: EvaluateConfig,
    number: int,
    test_cases: int | None,
    allowed: str = "evaluate.max_episodes",
) -> str:
    """Why `plan_analyses` has none, and what to do. `allowed` is what caps the episodes."""
    significance = attempt_significance(settings.confidence, number)
    needed, key = episodes_needed(settings, significance, bool(test_cases))
    needs = f"attempt {number} at confirmation needs at least {needed:,}"
    if test_cases and needed > test_cases:
        return (
            f"{needs} test cases to show {key}, and env.cases has {test_cases:,}. Add test cases, "
            "or allow a higher rate."
        )
    return f"{needs} episodes to show {key}. Raise {allowed}."


def begin_attempt(run: Run, round: int, episodes: int | None = None) -> Attempt | None:
    """The attempt that is under way now: this one, unless another writer was first.

    It spends its share of the significance level as it is committed, so stopping gains nothing.
    """

    def decide(state: State) -> Attempt | None:
        assert state.current
        settings = run.config().evaluate
        number = len(state.attempts) + 1
        if under_way(state) or not (state.trained(round) and state.stamp):
            return None
        if not (analyses := plan_analyses(settings, number, state.test_cases, episodes)):
            allowed = "--episodes" if episodes else "evaluate.max_episodes"
            raise InputError(shortfall(settings, number, state.test_cases, allowed))
        return Attempt(
            number=number,
            round=round,
            config=state.current.digest,
            stamp=state.stamp,
            shards=settings.shards,
            analyses=analyses,
        )

    run.log.commit(decide)
    return under_way(run.state)


def under_way(state: State) -> Attempt | None:
    """An attempt lapses when the rules or the code change."""
    attempt = state.attempt
    holds = attempt and Criteria.today(state).hold_for(state, attempt.config, attempt.stamp)
    return attempt if holds else None


def complete_parts(state: State, attempt: Attempt) -> list[ConfirmationPart]:
    """Those of the analyses that every shard has reached, in the order of their episodes."""
    analyses = len(state.attempt_parts) // attempt.shards
    parts = (part for part in state.attempt_parts if part.analysis < analyses)
    return sorted(parts, key=lambda part: (part.analysis, part.shard))


def missing_shards(state: State, attempt: Attempt) -> list[int]:
    """Of the next analysis. After the last one, a single step is left to end the attempt."""
    analysis = len(state.attempt_parts) // attempt.shards
    done = {part.shard for part in state.attempt_parts if part.analysis == analysis}
    if analysis >= len(attempt.analyses):
        return [0]
    return [n for n in range(attempt.shards) if n not in done]


def ending(
    analyses: Sequence[Analysis],
    analysis: int,
    fresh: Sample,
    earlier: Sequence[Sample],
    criteria: Criteria,
) -> list[Finding] | None:
    """The findings that an attempt ends with at this analysis, or None if it goes on."""
    rules = criteria.rules
    here = analyses[analysis]
    last = analyses[-1]
    against = [each._replace(significance=0) for each in earlier]
    findings = assess([*against, fresh], rules)
    if not (broken(findings) or all_kept(findings) or here == last):
        if not here.significance or here.episodes < clean_episodes(UNSEEN, here.significance):
            return None  # so few say too little of what more would show
        whole = fresh._replace(significance=last.significance)
        hoped = assess([*against, whole], rules, last.episodes / here.episodes)
        if all_kept(hoped) or (all_hold(hoped) and not all_hold(findings)):
            return None
    proven_before = any(each.significance for each in earlier)
    return assess([*earlier, fresh], rules) if proven_before and not broken(findings) else findings
