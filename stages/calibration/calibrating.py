"""`calibrate`: from a log to the arguments that suit it, and their spread."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..batches.sample_batch import SampleBatch
from ..config.files import is_config_file
from ..config.given import given_settings
from ..config.model import Config
from ..config.resolve import resolve
from ..config.secrets import without_credentials
from ..envs.adapters.cases import load_cases
from ..envs.adapters.varied import usual_arguments
from ..envs.processes.inspection import describe_simulator
from ..envs.processes.worker_pool import Workers
from ..errors import InputError
from ..importing.source import Options
from ..monitoring.logs import logged_episodes
from ..monitoring.replaying import Windows, require_starting
from ..spaces.names import signal_names
from ..store.run import Run
from .cases_file import cases_needed
from .fitting import Fit, fit
from .following import misses
from .model import Model
from .spread import Band, covariance, draw, not_told_apart, widened

_LENGTHS = (4, 16, 64, 512)
_HELD_OUT = 0.3
_FITTED_STEPS, _FEWEST_ROWS, _NEWEST_ROWS = 2400, 50, 200_000
_PREDICTS = 0.5  # the error, in deviations, up to which longer windows are better
_AT_AN_END = 0.002  # of a range


@dataclass(frozen=True)
class Calibration:
    source: str
    logs: list[str]
    date: str
    period: float | None
    signals: list[str]
    arguments: dict[str, dict[str, Any]]
    cases: list[dict[str, Any]]
    not_told_apart: list[list[str]]
    missed: list[str]
    """The signals that it cannot follow."""
    held_out: Windows
    before: np.ndarray
    after: np.ndarray
    band: Band

    @property
    def follows(self) -> bool:
        return not self.missed

    @property
    def headline(self) -> str:
        if self.follows:
            return "The simulator follows the log."
        return "The simulator cannot follow the log, so no cases are written."

    @property
    def lines(self) -> list[str]:
        lines = []
        for name, x in self.arguments.items():
            spread = f"spread from {x['low']:.5g} to {x['high']:.5g}"
            end = " That is an end of its range in env.randomize." if x["at_an_end"] else ""
            lines.append(f"{name}: {x['value']:.5g}, {spread}. It was {x['before']:.5g}.{end}")
        lines += [
            f"The log cannot tell {' from '.join(names)}."
            if len(names) > 1
            else f"The log says next to nothing of {names[0]}."
            for names in self.not_told_apart
        ]
        if self.missed:
            lines.append(
                f"A plain linear model predicts {' and '.join(self.missed)} far better. Check the "
                "log's columns and units, the ranges in env.randomize, and what the simulator "
                "leaves out, such as a dead time."
            )
        steps = self.held_out.actions.shape[1]
        covered = f"{self.band.coverage:.0%} of the part that was held out, in windows of {steps}"
        return [*lines, f"The cases cover {covered} steps."]

    def errors(self) -> dict[str, dict[str, float | None]]:
        """The root mean square on the part that was held out, by signal."""

        def error(predicted: np.ndarray, n: int) -> float | None:
            off = (predicted - self.held_out.obs[:, 1:])[..., n]
            return float(np.sqrt(np.nanmean(off**2))) if np.isfinite(off).any() else None

        return {
            name: {"before": error(self.before, n), "after": error(self.after, n)}
            for n, name in enumerate(self.signals)
        }

    def summary(self) -> dict[str, Any]:
        return {
            "follows": self.follows,
            "reason": " ".join([self.headline, *self.lines]),
            "arguments": self.arguments,
            "coverage": self.band.coverage,
            "not_told_apart": self.not_told_apart,
            "errors": self.errors(),
            "window": self.held_out.actions.shape[1],
            "cases": len(self.cases) if self.follows else 0,
        }


def source_config(source: str) -> Config:
    if is_config_file(source):
        return resolve(given_settings(source))
    return Run.existing(source).config()


def calibrate(
    source: str,
    logs: Sequence[str],
    column: Iterable[str] = (),
    time: str | None = None,
    progress_bar: bool = False,
    **flags: Any,
) -> Calibration:
    """`source` is a config file or a run. The others are the flags of `import`."""
    if not logs:
        raise InputError("name at least one log after the config or the run.")
    given = source_config(source)
    config = given.model_copy(update={"env": given.env.model_copy(update={"cases": []})})
    options = Options.from_flags(
        column, time, None, monitored=["rewards"], period=config.env.period, **flags
    )
    options.columns.setdefault("rewards", [])
    # tqdm shows nothing where `disable` is None and stderr is no terminal.
    bar = tqdm(desc="fitting", unit=" replays", leave=False, disable=None if progress_bar else True)
    with closing(Workers()) as workers, bar:
        description = workers.call(describe_simulator, config)
        model = Model(workers.call, config, description.whole_arguments, bar.update)
        if not len(model.free):
            raise InputError(
                "there is nothing to fit. Name the arguments in env.randomize, each with the "
                "widest range that it could have. At least one must not be a whole number."
            )
        spaces = next(iter(description.spaces.values()))
        stretches = _newest(logged_episodes(logs, options, spaces))
        before = _arguments_before(given, config, description.whole_arguments)
        rows = _usable_rows(stretches, ", ".join(map(without_credentials, logs)))
        workers.call(require_starting, config, before, rows)
        fields = _fitted(
            model, stretches, rows, model.point(before), cases_needed(config), bar.set_description
        )
    names = signal_names(spaces.observation, "obs")
    return Calibration(
        source=without_credentials(source),
        logs=[*map(without_credentials, logs)],
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        period=config.env.period,
        signals=names,
        missed=[names[n] for n in fields.pop("missed")],
        **fields,
    )


def _fitted(
    model: Model,
    stretches: list[SampleBatch],
    rows: np.ndarray,
    before: np.ndarray,
    count: int,
    say: Callable[[str], object],
) -> dict[str, Any]:
    deviation = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0, dtype=float), np.inf)
    fitted, held_out = _split(stretches)
    fits: list[Fit] = []
    for steps in _lengths(model, before, fitted, held_out):
        say(f"fitting windows of {steps} steps")
        known = [before, *(each.point for each in fits)]
        fits.append(fit(model, _windows(fitted, steps), deviation, known, search=True))
    place = max(range(len(fits)), key=lambda n: (-max(fits[n].error, _PREDICTS), n))
    chosen, neighbour = fits[place], fits[place - 1 if place else min(1, len(fits) - 1)]
    if not chosen.moved.any():
        raise InputError(
            f"no observation depends on {' or '.join(model.names)}, so none can be fitted."
        )
    # The shortest windows show little but the noise of their start, so they count only if chosen.
    judged = fits[1:] if place else fits
    missed = np.min(
        [misses(model, x, _windows(held_out, x.steps), deviation) for x in judged], axis=0
    )
    say("widening the spread")

    spread = covariance(model, chosen, neighbour, deviation)
    tested = Windows.of(held_out, chosen.steps, max(_FITTED_STEPS // 2 // chosen.steps, 1))
    band = widened(model, chosen, spread, tested)

    say("fitting the whole log")
    final = fit(model, _windows(stretches, chosen.steps), deviation, [chosen.point], search=False)
    cases = [*map(model.arguments, draw(model, final.point, spread, band.widening, count))]
    values, earlier = model.arguments(final.point), model.arguments(before)
    arguments = {
        name: {
            "value": values[name],
            "low": min(case[name] for case in cases),
            "high": max(case[name] for case in cases),
            "before": earlier[name],
            "at_an_end": n in model.free and bool(abs(final.point[n] - 0.5) > 0.5 - _AT_AN_END),
        }
        for n, name in enumerate(model.names)
    }
    return {
        "arguments": arguments,
        "cases": cases,
        "not_told_apart": not_told_apart(final, [model.names[n] for n in model.free]),
        "missed": np.flatnonzero(missed > 1),
        "held_out": tested,
        "before": model.predict(before, tested),
        "after": model.predict(chosen.point, tested),
        "band": band,
    }


def _windows(stretches: list[SampleBatch], steps: int) -> Windows:
    return Windows.of(stretches, steps, _FITTED_STEPS // steps)


def _lengths(model: Model, point: np.ndarray, *parts: list[SampleBatch]) -> list[int]:
    """No window is longer than the log's stretches, or than the simulator's episodes."""
    longest = min(_LENGTHS[-1], *(max(each.count for each in part) - 1 for part in parts))
    if longest < 2:
        raise InputError("the log has no three rows in a row. Check its clock and its episodes.")
    windows = Windows.of(parts[0], longest, 4)
    played = max(
        np.isfinite(model.predict(x, windows)[..., 0]).sum(axis=1).max()
        for x in (point, np.full_like(point, 0.5))
    )
    longest = max(int(played), 2)
    return [*(steps for steps in _LENGTHS if 2 * steps <= longest), longest]


def _newest(episodes: Iterable[SampleBatch]) -> list[SampleBatch]:
    kept: deque[SampleBatch] = deque()
    rows = 0
    for each in episodes:
        newest = {name: each[name][-_NEWEST_ROWS:].copy() for name in ("obs", "actions")}
        kept.append(SampleBatch(newest))
        rows += kept[-1].count
        while rows - kept[0].count >= _NEWEST_ROWS:
            rows -= kept.popleft().count
    return [*kept]


def _usable_rows(stretches: list[SampleBatch], name: str) -> np.ndarray:
    if (count := sum(each.count - 1 for each in stretches)) < _FEWEST_ROWS:
        raise InputError(f"{name} has {count} steps, and a fit takes at least {_FEWEST_ROWS}.")
    rows = np.concatenate([each["obs"] for each in stretches])
    if not np.ptp(rows, axis=0).any():
        raise InputError(f"no observed signal of {name} ever changes, so it says nothing.")
    return rows


def _split(stretches: list[SampleBatch]) -> tuple[list[SampleBatch], list[SampleBatch]]:
    """The newest rows are held out."""
    left = round((1 - _HELD_OUT) * sum(each.count for each in stretches))
    fitted, held_out = [], []
    for each in stretches:
        cut = min(max(left, 0), each.count)
        fitted += [SampleBatch(each.take(np.arange(cut)))] if cut else []
        held_out += [SampleBatch(each.take(np.arange(cut, each.count)))] if cut < each.count else []
        left -= each.count
    return fitted, held_out


def _arguments_before(given: Config, config: Config, whole: frozenset[str]) -> dict[str, Any]:
    """The middle of today's cases, or else of the ranges. The cases need not exist yet."""
    usual = {**config.env.kwargs, **usual_arguments(config, whole)}
    usual = {name: usual[name] for name in config.env.randomize}
    missing = isinstance(given.env.cases, str) and not Path(given.env.cases).expanduser().exists()
    cases = None if missing else load_cases(given.env)
    for name in usual.keys() & (cases.arguments if cases else ()):
        assert cases
        usual[name] = sorted(case[name] for case in cases.train)[len(cases.train) // 2]
    return usual
