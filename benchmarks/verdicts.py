"""How often a run ever calls a round fit, on simulators whose truth is known.

Each run is the real pipeline with a tiny learner, in nights of five rounds.
"""

import argparse
import tempfile
from typing import Any

from tqcflow.stages import TQCConfig

LIMIT = {"limits": {"info_violated": {"max": 0}}}
BASELINE = {"baseline": "gate:baseline"}
# The paired difference has a deviation of √2.
CASES: dict[str, tuple[dict[str, float], dict[str, Any]]] = {
    "violates in 7%": ({"violations": 0.07}, LIMIT),
    "equals the baseline": ({}, BASELINE),
    "rare disaster": ({"lead": 1, "disasters": 0.06, "noise": 0.3}, BASELINE),
    "leads by half a deviation": ({"lead": 0.5 * 2**0.5}, LIMIT | BASELINE),
}
TINY = {
    "rollout": {"steps": 4, "random_steps": 4},
    "policy": {"hidden": [8]},
    "train": {"critic_hidden": [8], "updates": 2, "minibatch_size": 4, "threads": 1},
}
NIGHT = 5


def ever_fit(case: str, seed: int, rounds: int) -> bool:
    arguments, rules = CASES[case]
    config = TQCConfig().general(seed=seed, **TINY).evaluation(**rules)
    config.environment("gate:Gate", kwargs=arguments)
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
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()
    for case in arguments.cases:
        fit = sum(ever_fit(case, seed, arguments.rounds) for seed in range(arguments.runs))
        print(f"{case}: {fit} of {arguments.runs} runs called a round fit", flush=True)


if __name__ == "__main__":
    main()
