"""A confirmation's own numbers in words: the two returns, the peaks, and large differences."""

from collections.abc import Iterator

from ..config.values import ACTION_METRICS
from ..store.results import Contrast
from ..store.rounds import Evidence
from .episodes import Episodes
from .rules import Rules, where

_MOST_NAMED = 4
KINDS = {"mean": "mean", "min": "lowest", "max": "highest", "last": "last"}


def confirmed_pair(fresh: Evidence, rules: Rules) -> str:
    episodes = Episodes.beside(fresh.scores, fresh.baseline)
    episodes = episodes.paired() if fresh.baseline else episodes
    if not len(episodes):
        return ""
    noun = "test cases" if rules.by_cases else "fresh episodes"
    text = f"On {len(episodes):,} {noun} its mean return is {episodes.metric('mean'):.5g}"
    if fresh.baseline:
        text += f", and the baseline's is {episodes.metric('mean', theirs=True):.5g}"
    return f"{text}."


def peaks(fresh: Evidence, rules: Rules) -> Iterator[str]:
    """Of each hard limit, over all conditions."""
    for name, limit in rules.limits.items():
        end = limit.max if limit.of == "max" else limit.min if limit.of == "min" else None
        if not isinstance(end, float):
            continue
        sign = 1 if limit.of == "max" else -1
        seen = [
            (sign * x, place)
            for place, ours, _ in fresh.conditions()
            for x in ours.infos.get(name, ())
        ]
        if seen:
            worst, place = max(seen, key=lambda each: each[0])
            slack = sign * end - worst
            yield (
                f"The {KINDS[str(limit.of)]} {name} of all fresh episodes was {sign * worst:.6g}"
                f"{where(place)}, which is {abs(slack):.3g} {'inside' if slack >= 0 else 'beyond'} "
                f"the limit of {end:g}."
            )


def large_differences(fresh: Evidence) -> list[str]:
    """The largest of each signal. Chatter is never left out, and calmer actions harm nothing."""
    largest: dict[str, Contrast] = {}
    for each in fresh.study.contrasts if fresh.study else ():
        calmer = each.signal in ACTION_METRICS and each.policy < each.baseline
        fits = len(largest) < _MOST_NAMED or each.signal == "action_change"
        if each.is_large and fits and not calmer:
            largest.setdefault(each.signal, each)
    return [
        f"Its {KINDS[x.of]} {x.signal} is {x.policy:.4g}, where the baseline's is "
        f"{x.baseline:.4g}. The limit that would forbid that is {forbidding(x)}."
        for x in largest.values()
    ]


def forbidding(contrast: Contrast) -> str:
    end = "max" if contrast.policy > contrast.baseline else "min"
    of = "" if contrast.signal in ACTION_METRICS else f"of: {contrast.of}, "
    level = f"{contrast.baseline:.4g}" if contrast.of in ("min", "max") else "baseline"
    return f"{contrast.signal}: {{{of}{end}: {level}}}"
