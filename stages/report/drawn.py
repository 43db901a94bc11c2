"""A confirmation's returns and violations, against each argument that the simulator drew."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..config.model import Config
from ..promotion.rules import Rules
from ..seeds import confirmation_seed, drawn_arguments
from ..store.entries import Confirmation
from ..store.results import Played
from .charts import Level, Series, line_chart

_BINS, _IN_A_BIN = 8, 5

Metric = Callable[[Played], np.ndarray]


def drawn_charts(config: Config, entry: Confirmation, rules: Rules) -> Iterator[str]:
    if not config.env.randomize:
        return
    sides = {"policy": entry.scores} | ({"baseline": entry.baseline} if entry.baseline else {})
    seed = partial(confirmation_seed, config.seed, entry.attempt)
    ranges = config.env.randomize

    def draws(played: Played, argument: str) -> np.ndarray:
        """Formats before 4 did not store them."""
        if stored := entry.scores.drawn.get(argument):
            by_number = dict(zip(entry.scores.numbers(), stored, strict=True))
            return np.array([by_number.get(n, np.nan) for n in played.numbers()])
        return np.array([drawn_arguments(ranges, seed(n))[argument] for n in played.numbers()])

    def chart(
        argument: str, title: str, metric: Metric, over: Callable = np.mean, *levels: Level
    ) -> str:
        series = {
            side: _binned(draws(played, argument), metric(played), over)
            for side, played in sides.items()
        }
        return line_chart(title, series, x_title=argument, levels=levels)

    for argument in config.env.randomize:
        yield chart(argument, "Return", lambda played: np.array(played.returns))
        for name, limit in rules.limits.items():
            if name not in entry.scores.infos:
                continue
            values = partial(_values, name)
            each = limit.on_each_episode(name)
            for _, end, sign, inside, side in limit.ends:
                if end == "baseline":
                    yield chart(argument, name, values)
                    continue
                worst = np.max if sign > 0 else np.min
                title, over = (f"{name}, at its worst", worst) if each else (name, np.mean)
                yield chart(argument, title, values, over, Level("limit", inside, end))
                beyond = partial(_beyond, name, sign, end)
                yield chart(argument, f"% of episodes with {name} {side} {end:g}", beyond)


def _values(name: str, played: Played) -> np.ndarray:
    return np.array(played.infos[name])


def _beyond(name: str, sign: int, end: float, played: Played) -> np.ndarray:
    return 100.0 * (sign * (_values(name, played) - end) > 0)


def _binned(drawn: np.ndarray, values: np.ndarray, over: Callable) -> Series:
    """Each point stands for equally many episodes."""
    known = np.argsort(drawn)[: np.isfinite(drawn).sum()]
    bins = np.array_split(known, max(min(_BINS, len(drawn) // _IN_A_BIN), 1))
    return Series([(float(drawn[x].mean()), float(over(values[x]))) for x in bins if len(x)])
