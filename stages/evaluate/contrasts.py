"""The policy beside the baseline in every signal, which shows what the return hides."""

from collections.abc import Iterator

import numpy as np

from ..config.values import ACTION_METRICS
from ..promotion.episodes import Episodes
from ..store.results import Contrast, Played, Study

_SURE = 3  # standard errors of the paired difference
_KINDS = ("mean", "min", "max", "last")
_SOME_STEPS = 0.02  # of an action's range, or of the steps: less change or saturation is none


def compared(ours: Played, theirs: Played) -> Study:
    paired = Episodes.pairs(ours, theirs)
    contrasts = []
    for name in ACTION_METRICS if len(paired) else ():
        a, b = paired.values(name), paired.values(name, True)
        usual = max(b.mean(), _SOME_STEPS if name == "saturation" else 1e-3)
        size = _size(a, b, a.mean() - b.mean(), usual)
        means = {"policy": a.mean(), "baseline": b.mean()}
        contrasts.append(Contrast(signal=name, of="mean", size=size, **means))
    known = {each.episode: each.values for each in theirs.signals}
    pairs = [(each.values, known[each.episode]) for each in ours.signals if each.episode in known]
    for name in dict.fromkeys(name for first, _ in pairs for name in first):
        if both := [(a[name], b[name]) for a, b in pairs if name in a and name in b]:
            contrasts += _of_a_signal(name, *np.array(both).swapaxes(0, 1))
    return Study(episodes=len(pairs), contrasts=sorted(contrasts, key=lambda x: -x.size))


def _of_a_signal(name: str, ours: np.ndarray, theirs: np.ndarray) -> Iterator[Contrast]:
    """Each has a row for each episode, and a column for each of the kinds."""
    swing = max(float((each[:, 2] - each[:, 1]).mean()) for each in (ours, theirs))
    swing = swing or float(np.ptp([ours, theirs]))
    for n, kind in enumerate(_KINDS):
        over = {"min": np.min, "max": np.max}.get(kind, np.mean)
        a, b = float(over(ours[:, n])), float(over(theirs[:, n]))
        usual = swing
        if kind != "min" and min(ours.min(), theirs.min()) >= 0:  # an amount, such as an error
            usual = min(swing, max(b, 1e-3 * swing))
        size = _size(ours[:, n], theirs[:, n], a - b, usual)
        yield Contrast(signal=name, of=kind, policy=a, baseline=b, size=size)


def _size(ours: np.ndarray, theirs: np.ndarray, difference: float, usual: float) -> float:
    pairs = ours - theirs
    sure = abs(pairs.mean()) > _SURE * pairs.std() / np.sqrt(len(pairs))
    return float(f"{abs(difference) / usual:.3g}") if sure and usual else 0.0
