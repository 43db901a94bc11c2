"""Everything that `monitor` finds in a log."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Limit
from ..envs.profiles import profile, signals
from ..errors import InputError
from ..importing.source import Options
from ..policy.controller import find_baseline
from ..policy.loading import Found, find_policy
from ..promotion.rules import where
from ..promotion.standing import judged
from ..promotion.verdict import MARKS
from ..spaces.definitions import Image
from ..spaces.names import signal_names
from ..store.results import Profile, Status
from ..store.run import Run
from .actions import CLOSE, ActionCheck
from .limits import figure_of, judge
from .logs import logged_episodes
from .reference import Reference, references
from .shifts import RISK, beyond, shifts, table

_SHORTEST = 0.9  # of the reference's shortest episode
_OUT_OF_RANGE = 0.02  # of the steps, besides twice the reference's share
_OTHER_ACTIONS = 0.2  # of the steps
_FEW = 10  # episodes


class Check(NamedTuple):
    name: str
    status: Status
    text: str


@dataclass
class Assessment:
    run: str
    round: int
    reference: Reference
    signals: list[str]
    episodes: list[Profile]
    figures: dict[str, list[float]]
    """Of each limit, in each episode."""
    limits: dict[str, Limit]
    steps: int
    out_of_range: float = 0.0
    other_actions: float | None = None
    shifted: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def fits(self) -> bool:
        return all(each.status != "broken" for each in self.checks)

    @property
    def headline(self) -> str:
        basis = "was confirmed on" if self.reference.confirmed else "does in the simulator"
        looks = "looks like" if self.fits else "does not look like"
        return f"The log {looks} what round {self.round} {basis}{where(self.reference.scenario)}."

    @property
    def detail(self) -> str:
        return (
            f"It has {self.steps:,} steps. {len(self.episodes):,} of its episodes are compared "
            f"with {len(self.reference.profiles)}."
        )

    @property
    def lines(self) -> list[str]:
        return [f"{MARKS[each.status]} {each.text}." for each in self.checks]

    def summary(self) -> dict[str, Any]:
        returns = [each.reward for each in self.episodes if np.isfinite(each.reward)]
        return {
            "run": self.run,
            "round": self.round,
            "fits": self.fits,
            "reason": "; ".join(each.text for each in self.checks if each.status == "broken"),
            "scenario": self.reference.scenario,
            "episodes": len(self.episodes),
            "steps": self.steps,
            "shifted": self.shifted,
            "out_of_range": self.out_of_range,
            "other_actions": self.other_actions,
            "return": float(np.mean(returns)) if returns else None,
            "expected_return": float(table(self.reference.profiles, "reward").mean()),
            "checks": [each._asdict() for each in self.checks],
        }


def assess(
    url: str,
    logs: Sequence[str],
    round: int | None = None,
    column: Iterable[str] = (),
    time: str | None = None,
    reward: str | None = None,
    **flags: Any,
) -> Assessment:
    """The other arguments are the flags of `import`. It only reads the run."""
    if not logs:
        raise InputError("name at least one log after the run.")
    run = Run.existing(url)
    # A round in breach is the one that most needs watching.
    number = run.state.promoted_round if round is None else round
    found = find_policy(run, number, flags.get("policy"))
    subject = judged(run.state, found.round)
    limits = dict(subject.rules.limits)
    monitored = ["obs", "new_obs", "rewards", *(x for x in limits if x.startswith("info_"))]
    options = Options.from_flags(column, time, reward, monitored=monitored, **flags)
    episodes = [*logged_episodes(logs, options, found, [*run.state.spaces])]
    if not episodes:
        raise InputError(f"{', '.join(logs)} has no rows.")

    names, conditions = _names(found), references(run, found, subject)
    pieces = [*_comparable(episodes, [x for each in conditions for x in each.profiles])]
    logged = [_profile(number, piece, found) for number, piece in enumerate(pieces)]
    reference = min(conditions, key=lambda x: len([*shifts(logged, x.profiles)]) if logged else 0)

    figures = {
        # One step beyond an extreme counts in a piece of any length.
        name: [
            figure_of(x, name, limit, found.file.spaces)
            for x in (pieces or episodes * (limit.of in ("max", "min")))
        ]
        for name, limit in limits.items()
    }
    steps = sum(each.count for each in episodes)
    result = Assessment(run.url, found.round, reference, names, logged, figures, limits, steps)
    _check_signals(result, _columns(found, options))
    _check_range(result, episodes, found)
    _check_actions(result, episodes, found, run)
    _check_return(result)
    for name, limit in limits.items():
        verdict = judge(name, limit, np.array(figures[name]), reference, len(limits))
        result.checks.append(Check(name, *verdict))
    if not logged and result.fits:
        raise InputError(
            f"the log's longest episode has {max(each.count for each in episodes)} steps, and the "
            f"shortest to compare with has {min(each.length for each in reference.profiles)}. "
            "Log for longer, or check the columns that say where an episode ends."
        )
    return result


def _comparable(episodes: list[SampleBatch], known: list[Profile]) -> Iterator[SampleBatch]:
    """A long log is cut into stretches like the known episodes. Scraps are left out."""
    shortest, longest = min(x.length for x in known), max(x.length for x in known)
    for episode in episodes:
        length = longest if episode.count > 1.5 * longest else episode.count
        for start in range(0, episode.count, length):
            piece = SampleBatch(episode.take(np.arange(episode.count)[start : start + length]))
            if piece.count >= _SHORTEST * shortest or (not start and piece["terminateds"][-1]):
                yield piece


def _profile(number: int, piece: SampleBatch, found: Found) -> Profile:
    values = signals(found.file.spaces, piece["readings"], piece["actions"])
    reward = float(piece["rewards"].sum()) if "rewards" in piece else np.nan
    return profile(number, found.name, values, reward, piece["inside"])


def _names(found: Found) -> list[str]:
    observation, action = found.file.spaces.observation, found.file.spaces.action
    names = signal_names(observation, "obs")
    numbers = observation.columns_of(lambda leaf: not isinstance(leaf, Image))
    return [names[n] for n in numbers] + signal_names(action, "action")


def _columns(found: Found, options: Options) -> dict[str, str]:
    """The log's own name for each signal, if the user gave one."""
    spaces, columns = found.file.spaces, {}
    for ours, name, space in (
        ("obs", "obs", spaces.observation),
        ("actions", "action", spaces.action),
    ):
        if len(theirs := options.columns.get(ours, ())) == space.size:
            columns |= zip(signal_names(space, name), theirs, strict=True)
    return columns


def _check_signals(result: Assessment, columns: dict[str, str]) -> None:
    if not result.episodes:
        return
    for shift in shifts(result.episodes, result.reference.profiles):
        result.shifted.append(name := result.signals[shift.signal])
        theirs = columns.get(name, name).strip()
        said = name if name.endswith(theirs) else f"{name} ({theirs})"
        text = f"{said} {shift.how} is {shift.ours:.5g}, and was {shift.theirs:.5g}"
        result.checks.append(Check(name, "broken", text))
    if not result.shifted and len(result.episodes) < _FEW:
        text = f"no signal has shifted far, but a small shift takes {_FEW} episodes or more to show"
        result.checks.append(Check("signals", "open", text))
    elif not result.shifted:
        result.checks.append(Check("signals", "kept", "no signal has shifted"))


def _check_range(result: Assessment, episodes: list[SampleBatch], found: Found) -> None:
    outside = ~np.concatenate([each["inside"] for each in episodes])
    known = result.reference.profiles
    usual = float(np.average(table(known, "out_of_range"), weights=table(known, "length")))
    result.out_of_range = share = float(outside.any(axis=1).mean())
    text = (
        f"the policy was out of range in {share:.1%} of steps, and in {usual:.1%} in the evidence"
    )
    if share:
        worst = signal_names(found.file.spaces.observation, "obs")[outside.sum(axis=0).argmax()]
        text += f"; most often for {worst}"
    status = "broken" if share > _OUT_OF_RANGE + 2 * usual else "kept"
    result.checks.append(Check("out_of_range", status, text))


def _check_actions(result: Assessment, episodes: list[SampleBatch], found: Found, run: Run) -> None:
    trimmed = run.config().evaluate.baseline if found.file.spec.residual else None
    try:
        check = ActionCheck(found.file, trimmed and find_baseline(trimmed))
    except InputError as error:
        text = f"the actions are not checked: {str(error).rstrip('.')}"
        result.checks.append(Check("actions", "open", text))
        return
    for episode in episodes:
        check.add(episode)
    if check.steps:
        result.other_actions = share = check.others / check.steps
        status = "broken" if share > _OTHER_ACTIONS else "kept"
        text = (
            f"the logged actions are{' not' * (status == 'broken')} the policy's: {share:.1%} of "
            f"{check.steps:,} differ from its own by over {CLOSE:.0%} of their range"
        )
        result.checks.append(Check("actions", status, text))


def _check_return(result: Assessment) -> None:
    ours, theirs = table(result.episodes, "reward"), table(result.reference.profiles, "reward")
    if not np.isfinite(ours).any():
        text = "the return is not checked, since no episode has all its rewards"
        result.checks.append(Check("return", "open", text))
        return
    lower = beyond(ours, theirs, 0.1 * theirs.std() + 1e-4 * abs(theirs.mean()), RISK) == "lower"
    text = f"the return is {np.nanmean(ours):.4g}, and was {theirs.mean():.4g} in the evidence"
    result.checks.append(Check("return", "broken" if lower else "kept", text))
