"""How much of the gap from each plant's controller to its optimum an untuned run closes.

From `benchmarks`: python -m proving_ground --draws 11 12
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from statistics import fmean, median
from typing import Any, NamedTuple

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.config.files import parse_assignments

from .families import FAMILIES
from .plant import Plant

SEEDS = range(1000, 1020)


class Result(NamedTuple):
    share: float
    """Of the round that is served, or else of the last."""
    fit: bool
    outside: float
    """The share of episodes that broke the limit."""
    plan: dict[str, Any]


def play(plant: Plant, new_controller: Callable[[], Any]) -> tuple[float, float]:
    """The mean return, and the share of episodes that broke the limit."""
    returns, outside = [], []
    for seed in SEEDS:
        (obs, _), act, total, broke = plant.reset(seed=seed), new_controller(), 0.0, False
        for _ in range(plant.steps):
            obs, reward, _, _, info = plant.step(act(obs))
            total += reward
            broke |= not plant.low <= info["y"] <= plant.high
        returns.append(total)
        outside.append(broke)
    return fmean(returns), fmean(outside)


def prove(family: str, draw: int, steps: int, run: str, **settings: Any) -> Result:
    plant = FAMILIES[family](draw)
    baseline = {
        "id": "proving_ground.families:baseline",
        "kwargs": {"family": family, "draw": draw},
    }
    config = TQCConfig().environment(f"proving_ground.families:{family}", kwargs={"draw": draw})
    config.evaluation(baseline=baseline, limits=plant.limits(), every=3).general(
        seed=draw, **settings
    )
    with config.build(run) as algorithm:
        summary = algorithm.learn(steps, progress_bar=False).summary()
    policy = load_policy(run, summary["promoted_round"] or len(summary["rounds"]))

    def new_policy() -> Any:
        policy.reset()
        return policy.act

    ours, outside = play(plant, new_policy)
    theirs, _ = play(plant, plant.controller)
    share = (ours - theirs) / (fmean(map(plant.optimum, SEEDS)) - theirs)
    plan = summary["rounds"][-1].get("plan", {}).get("default", {})
    return Result(share, summary["standing"] == "fit", outside, plan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[*FAMILIES])
    parser.add_argument("--draws", type=int, nargs="+", default=[11])
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    results = []
    print(
        "| family | draw | share | fit | outside | gamma | history | seconds |\n" + "|---" * 8 + "|"
    )
    for draw in arguments.draws:
        for family in arguments.families:
            began = time.perf_counter()
            with tempfile.TemporaryDirectory() as run:
                result = prove(
                    family, draw, arguments.steps, run, **parse_assignments(arguments.set)
                )
            results.append(result)
            cells = [
                family + "*" * FAMILIES[family].set_aside,
                draw,
                f"{result.share:.2f}",
                result.fit,
            ]
            cells += [f"{result.outside:.0%}", result.plan.get("gamma"), result.plan.get("history")]
            print(
                f"| {' | '.join(map(str, cells))} | {time.perf_counter() - began:.0f} |", flush=True
            )
    fit, share = sum(each.fit for each in results), median(each.share for each in results)
    print(f"\n{fit} of {len(results)} runs are fit, and the median share is {share:.2f}.")


if __name__ == "__main__":
    main()
