"""Time one TQC update beside sb3-contrib and SBX. Run it on a quiet machine.

Each contestant has its own process and is warmed up. They then take turns, so that a slow spell of
the machine hits them all. A contestant's time is its median turn, at its best thread count.
"""

import argparse
import statistics
import subprocess
import sys
import timeit
from collections import defaultdict
from itertools import pairwise

import numpy as np
from contestants import ACTIONS, ACTOR, BATCH, OBS, PEERS, QUANTILES, SIZES
from machine import describe_machine
from peers import HERE, peer_python

from tqcflow.stages.workers.machine import usable_cores

# Updates in one call. SBX gets as many as we do, because it compiles them into one loop.
UPDATES = {"tqcflow": 1000, "classic": 1000, "SBX": 1000}
UPDATES |= {"classic reference": 200, "sb3-contrib": 200}


def matrix_floor(size: str, threads: int) -> float:
    """Milliseconds for the update's products, unpadded and dense, at the best rate that we find."""
    from tqcflow.stages.learner.kernels.matrices import multiply, zeros
    from tqcflow.stages.learner.kernels.program import Program

    def square() -> np.ndarray:
        return zeros(256, 256)[:, :256]

    ours = Program([[[multiply(square(), square(), square())] * 20 for _ in range(threads)]])
    a = np.ones((1024, 1024), np.float32)
    rate = max(
        2 * 256**3 * 20 * threads * 5 / min(timeit.repeat(lambda: ours.run(5, threads), number=1)),
        2 * 1024**3 / min(timeit.repeat(lambda: a @ a, number=1)),
    )
    critics, hidden = SIZES[size]
    actor, critic = (
        [a * b for a, b in pairwise(widths)]
        for widths in ([OBS, *ACTOR, 2 * ACTIONS], [OBS + ACTIONS, *hidden, QUANTILES])
    )
    # Forward passes and weight gradients take every layer, and backward passes all but the first.
    terms = 3 * sum(actor) + sum(actor[1:]) + critics * (4 * sum(critic) + 2 * sum(critic[1:]))
    return 1000 * 2 * BATCH * terms / rate


class Contestant:
    def __init__(self, name: str, size: str, threads: int) -> None:
        python = peer_python() if name in PEERS else sys.executable
        self.name, self.threads = name, threads
        self.updates = UPDATES[name] // (10 if size == "paper" else 1)
        self.process = subprocess.Popen(
            [python, HERE / "contestants.py", name, size, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.turn()

    def turn(self) -> float:
        """Milliseconds for an update."""
        print(self.updates, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.name} failed")
        return 1000 * float(answer) / self.updates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=["default", "paper"], default="default")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()

    cores = min(usable_cores(), 8)
    entries = [("tqcflow", cores), ("classic", cores), ("classic reference", cores)]
    entries += [("sb3-contrib", threads) for threads in sorted({1, cores})]
    if arguments.size == "default":  # SBX trains two critics, whatever n_critics says
        entries.append(("SBX", cores))
    contestants = [Contestant(name, arguments.size, threads) for name, threads in entries]

    turns = defaultdict(list)
    for _ in range(arguments.turns):
        for contestant in contestants:
            turns[contestant].append(contestant.turn())
    best = {}
    for contestant in sorted(contestants, key=lambda c: statistics.median(turns[c])):
        best.setdefault(contestant.name, contestant)
        contestant.process.communicate()

    print(f"One update at the {arguments.size} size, on {describe_machine()}:\n")
    print("| implementation | threads | ms | range | tqcflow's speed is |\n|---|---|---|---|---|")
    ours = statistics.median(turns[best["tqcflow"]])
    for name, contestant in best.items():
        times = turns[contestant]
        median, spread = statistics.median(times), f"{min(times):.2f} to {max(times):.2f}"
        print(f"| {name} | {contestant.threads} | {median:.2f} | {spread} | {median / ours:.1f}× |")
    floor = matrix_floor(arguments.size, cores)
    share = statistics.median(turns[best["classic"]]) / floor
    print(f"\nClassic takes {share:.2f} times its matrix-multiply floor of {floor:.2f} ms.")


if __name__ == "__main__":
    main()
