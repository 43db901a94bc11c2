"""How often a run ever calls a round fit, on simulators whose truth is known.

Each run is the real pipeline with a tiny learner, in nights of five rounds.
"""

import argparse
import tempfile
from typing import Any

from tqcflow.stages import TQCConfig

LIMIT = {"limits": {"info_violated": {"max": 0}}}
BASELINE = {"baseline": "gate:baseline"}
RANGES = {"wear": [0.0, 1.0], "load": [0.0, 1.0]}
UNITS = [{"unit": number} for number in range(300)]  # the first half is trained on


def gate(**arguments: float) -> dict[str, Any]:
    return {"id": "gate:Gate", "kwargs": arguments}


def two_peaks(low: float, metric: float) -> dict[str, Any]:
    """Returns of 100, or in a share `low` of 0, against a baseline that is sure of `metric`."""
    return gate(lead=100 - metric, disasters=low, loss=100, noise=0.5, baseline_successes=1 - low)


# By name, the keys of `env` and of `evaluate`. The paired difference has a deviation of √2.
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "violates in 7%": (gate(violations=0.07), LIMIT),
    "equals the baseline": (gate(), BASELINE),
    "rare disaster": (gate(lead=1, disasters=0.06, noise=0.3), BASELINE),
    "two peaks, equal mean": (two_peaks(0.28, 72), BASELINE),
    "two peaks, equal iqm": (two_peaks(0.28, 94), BASELINE | {"metric": "iqm"}),
    "two peaks, equal worst_tenth": (two_peaks(0.06, 40), BASELINE | {"metric": "worst_tenth"}),
    "two peaks, equal success_rate": (two_peaks(0.28, 72), BASELINE | {"metric": "success_rate"}),
    "two peaks, std at its limit": (two_peaks(0.1, 0), {"limits": {"std": {"max": 30}}}),
    "violates in a tenth of unseen cases": (
        {"id": "gate:Fleet", "kwargs": {"known": 150}, "cases": UNITS},
        LIMIT,
    ),
    "violates in 7% at one corner": (
        {"id": "gate:Cornered", "kwargs": {"violations": 0.07}, "randomize": RANGES},
        LIMIT,
    ),
    "leads by half a deviation": (gate(lead=0.5 * 2**0.5), LIMIT | BASELINE),
    "leads, and keeps the corners": (
        {"id": "gate:Cornered", "randomize": RANGES},
        LIMIT | BASELINE,
    ),
}
TINY = {
    "rollout": {"steps": 4, "random_steps": 4},
    "policy": {"hidden": [8]},
    "train": {"critic_hidden": [8], "updates": 2, "minibatch_size": 4, "threads": 1},
    "run_on": {"evaluate": {"cpus": 1}},
}
NIGHT = 5


def ever_fit(case: str, seed: int, rounds: int) -> bool:
    env, rules = CASES[case]
    config = TQCConfig().general(seed=seed, **TINY).environment(**env).evaluation(**rules)
    if "cases" in env:
        config.general(**{"env.kwargs.fleet": seed})
    with tempfile.TemporaryDirectory() as run, config.build(run) as algorithm:
        for round in range(1, rounds + 1):
            if round % NIGHT and round < rounds:
                algorithm.train()
            else:
                algorithm.learn(1, progress_bar=False)  # its end confirms the best candidate
            if "fit to ship" in algorithm.summary()["verdict"]:
                return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=NIGHT)
    arguments = parser.parse_args()
    for case in arguments.cases:
        fit = sum(ever_fit(case, seed, arguments.rounds) for seed in range(arguments.runs))
        print(f"{case}: {fit} of {arguments.runs} runs called a round fit", flush=True)


if __name__ == "__main__":
    main()
