"""Everything that `monitor` finds in a log."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..config.secrets import without_credentials
from ..diagnostics.playback import simulating
from ..envs.playing.actors import bounds_of
from ..errors import InputError, TqcflowError
from ..importing.source import Options
from ..policy.controller import find_baseline
from ..policy.loading import Found, find_policy, policies_after
from ..policy.trained_range import TrainedRange
from ..promotion.rules import where
from ..promotion.standing import judged
from ..promotion.verdict import MARKS
from ..spaces.names import signal_names
from ..store.results import Profile, Status
from ..store.run import Run
from .actions import CLOSE, ActionCheck
from .limits import LimitCheck
from .logs import logged_episodes
from .prediction import SHORTEST, Prediction
from .reference import Expectation, references
from .scanning import Scan
from .shifts import SIGNIFICANCE, Shift, beyond, shifts, table, usually_moves

_OUT_OF_RANGE = 0.02  # of the steps, besides twice the reference's share
_OTHER_ACTIONS = 0.2  # of the steps
_FROZEN = 0.2  # of the episodes
_FEW = 10  # episodes


class Check(NamedTuple):
    name: str
    status: Status
    text: str


@dataclass
class Assessment:
    run: str
    round: int
    logs: list[str]
    date: str
    reference: Expectation
    signals: list[str]
    episodes: list[Profile]
    limits: dict[str, LimitCheck]
    steps: int
    out_of_range: float = 0.0
    other_actions: float | None = None
    shifted: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def fits(self) -> bool:
        return all(each.status != "broken" for each in self.checks)

    @property
    def open_limits(self) -> list[str]:
        return [x.name for x in self.checks if x.status == "open" and x.name in self.limits]

    @property
    def headline(self) -> str:
        basis = "was confirmed on" if self.reference.confirmed else "does in the simulator"
        faults = [each.name for each in self.checks if each.status == "broken"]
        looks = "does not look like" if set(faults) - {"standing"} else "looks like"
        text = f"The log {looks} what round {self.round} {basis}{where(self.reference.scenario)}"
        if "standing" in faults:
            return f"{text}, and that round is in breach."
        if self.fits and self.open_limits:
            return f"{text}, but it does not show {' or '.join(self.open_limits)} to be kept."
        return f"{text}."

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
    config = run.config()
    subject = judged(run.state, found.round)
    policies = [*run.state.spaces]
    limits = subject.rules.limits
    monitored = ["obs", "new_obs", "rewards", *(x for x in limits if x.startswith("info_"))]
    options = Options.from_flags(
        column, time, reward, monitored=monitored, period=config.env.period, **flags
    )
    whose = found.name if len(policies) > 1 and not options.policy else None
    episodes = logged_episodes(
        logs, options, found.file.spaces, TrainedRange(found.file), whose, policies
    )
    shown_logs = [*map(without_credentials, logs)]
    if (first := next(episodes, None)) is None:
        raise InputError(f"{', '.join(shown_logs)} has no rows.")

    conditions = references(run, found, subject)
    actions, why_not = _action_check(found, config)
    scan = Scan(found, [x for each in conditions for x in each.profiles], limits, actions)
    scan.add(first)
    for episode in episodes:
        scan.add(episode)

    runs_on = 2 * scan.continued > len(scan.profiles)
    moved = [
        [*shifts(scan.profiles, x.profiles, runs_on)] if scan.profiles else [] for x in conditions
    ]
    nearest = min(range(len(conditions)), key=lambda n: len(moved[n]))
    date = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    result = Assessment(
        run.url,
        found.round,
        shown_logs,
        date,
        conditions[nearest],
        _names(found),
        scan.profiles,
        scan.limits,
        scan.steps,
    )
    if subject.standing == "breach":
        result.checks.append(Check("standing", "broken", f"it is in breach: {subject.breach}"))
    columns = _columns(found, options)
    _check_signals(result, [*_frozen(result, scan, found), *moved[nearest]], columns)
    _check_range(result, scan, found)
    _check_actions(result, actions, why_not)
    _check_prediction(result, scan, run, found, columns)
    _check_return(result, runs_on)
    for name, check in scan.limits.items():
        result.checks.append(Check(name, *check.judge(result.reference, len(limits))))
    if not scan.profiles and result.fits:
        raise InputError(
            f"the log's longest episode has {scan.longest_episode} steps, and the shortest to "
            f"compare with has {scan.shortest}. Log for longer, or check the columns that say "
            "where an episode ends."
        )
    return result


def _names(found: Found) -> list[str]:
    observation, action = found.file.spaces.observation, found.file.spaces.action
    names = signal_names(observation, "obs")
    return [names[n] for n in observation.number_columns] + signal_names(action, "action")


def _columns(found: Found, options: Options) -> dict[str, str]:
    """The log's own name for each signal, if the user gave one."""
    spaces, columns = found.file.spaces, {}
    named = ("obs", "obs", spaces.observation), ("actions", "action", spaces.action)
    for ours, name, space in named:
        if len(theirs := options.columns.get(ours, ())) == space.size:
            columns |= zip(signal_names(space, name), theirs, strict=True)
    return columns


def _frozen(result: Assessment, scan: Scan, found: Found) -> Iterable[Shift]:
    """For much of the log, or in its last episodes."""
    known = result.reference.profiles
    for n, column in enumerate(found.file.spaces.observation.number_columns):
        lately = scan.frozen_at_the_end[column] and scan.frozen[column] > 1
        often = scan.frozen[column] > _FROZEN * len(scan.profiles)
        if usually_moves(known)[n] and (lately or often):
            how = f"is frozen in {scan.frozen[column]:,} episodes: its deviation"
            yield Shift(n, how, 0, float(table(known, "deviations")[:, n].mean()))


def _report(result: Assessment, shift: Shift, columns: dict[str, str]) -> None:
    name = result.signals[shift.signal]
    if name not in result.shifted:
        result.shifted.append(name)
    theirs = columns.get(name, name).strip()
    said = name if name.endswith(theirs) else f"{name} ({theirs})"
    text = f"{said} {shift.how} is {shift.ours:.5g}, and was {shift.theirs:.5g}"
    result.checks.append(Check(name, "broken", text))


def _check_signals(result: Assessment, found: list[Shift], columns: dict[str, str]) -> None:
    for shift in found:
        _report(result, shift, columns)
    if found or not result.episodes:
        return
    if len(result.episodes) < _FEW:
        text = f"no signal has shifted far, but a small shift takes {_FEW} episodes or more to show"
        result.checks.append(Check("signals", "open", text))
    else:
        result.checks.append(Check("signals", "kept", "no signal has shifted"))


def _check_prediction(
    result: Assessment, scan: Scan, run: Run, found: Found, columns: dict[str, str]
) -> None:
    late = int(bool(scan.actions and scan.actions.one_row_late))
    parts = [scan.sample] + [scan.newest] * (len(scan.profiles) > len(scan.sample))
    parts = [
        [
            SampleBatch(obs=x["obs"][: x.count - late], actions=x["actions"][late:])
            for x in part
            if x.count >= SHORTEST + late
        ]
        for part in parts
    ]
    if not all(parts) or found.file.spaces.observation.images:
        return
    config = run.config()
    logged = np.concatenate([x["obs"] for x in scan.sample])
    resolution = np.nan_to_num(scan.resolution, posinf=0)
    try:
        with simulating(in_process=False) as call:
            policies = policies_after(run, found.round, config, run.state.spaces)
            prediction = Prediction(call, config, policies, found.name, logged, resolution)
            off = {x.signal: x for each in parts for x in prediction.shifts(each)}
    except TqcflowError as error:  # the simulator need not be installed where logs are read
        text = f"the simulator's predictions are not checked: {str(error).rstrip('.')}"
        result.checks.append(Check("prediction", "open", text))
        return
    for shift in off.values():
        _report(result, shift, columns)
    if not off:
        text = f"{prediction.name} predicts the log as well as the simulator's episodes"
        result.checks.append(Check("prediction", "kept", text))


def _check_range(result: Assessment, scan: Scan, found: Found) -> None:
    known = result.reference.profiles
    usual = float(np.average(table(known, "out_of_range"), weights=table(known, "length")))
    result.out_of_range = share = scan.steps_outside / scan.steps
    text = (
        f"the policy was out of range in {share:.1%} of steps, and in {usual:.1%} in the evidence"
    )
    if share:
        worst = signal_names(found.file.spaces.observation, "obs")[scan.outside.argmax()]
        text += f"; most often for {worst}"
    status = "broken" if share > _OUT_OF_RANGE + 2 * usual else "kept"
    result.checks.append(Check("out_of_range", status, text))


def _action_check(found: Found, config: Config) -> tuple[ActionCheck | None, str]:
    """Or why there can be none."""
    baseline = config.evaluate.baseline if found.file.spec.residual else None
    try:
        bounds = bounds_of(config, found.file.spaces)
        return ActionCheck(found.file, baseline and find_baseline(baseline), bounds), ""
    except InputError as error:
        return None, str(error).rstrip(".")


def _check_actions(result: Assessment, check: ActionCheck | None, why_not: str) -> None:
    if not check:
        result.checks.append(Check("actions", "open", f"the actions are not checked: {why_not}"))
        return
    share, lately = check.shares()
    if not check.steps:
        return
    result.other_actions = float(share)
    status = "broken" if max(share, lately) > _OTHER_ACTIONS else "kept"
    text = (
        f"the logged actions are {'not ' if status == 'broken' else ''}the policy's"
        f"{', one row late' if check.one_row_late else ''}: {share:.1%} of {check.steps:,} differ "
        f"from its own by over {CLOSE:.0%} of their range"
    )
    if lately > _OTHER_ACTIONS >= share:
        text += f", and {lately:.1%} of the newest"
    result.checks.append(Check("actions", status, text))


def _check_return(result: Assessment, runs_on: bool) -> None:
    ours, theirs = table(result.episodes, "reward"), table(result.reference.profiles, "reward")
    if runs_on or not np.isfinite(ours).any():
        why = "the log runs on, unlike an episode" if runs_on else "no episode has all its rewards"
        result.checks.append(Check("return", "open", f"the return is not checked, since {why}"))
        return
    slack = 0.1 * theirs.std() + 1e-4 * abs(theirs.mean())
    lower = beyond(ours, theirs, slack, SIGNIFICANCE) == "lower"
    text = f"the return is {np.nanmean(ours):.4g}, and was {theirs.mean():.4g} in the evidence"
    result.checks.append(Check("return", "broken" if lower else "kept", text))
