"""Time one TQC update beside sb3-contrib, SBX and TorchRL. Run it on a quiet machine.

Each contestant has its own process and is warmed up. They then take turns, so that a slow spell of
the machine hits them all. A contestant's time is its median turn, at its best thread count.
"""

import argparse
import statistics
import subprocess
import sys
from collections import defaultdict

from contestants import PEERS
from machine import describe_machine
from peers import HERE, peer_python

from tqcflow.stages.workers.machine import usable_cores

# Updates in one call. SBX gets as many as we do, because it compiles them into one loop.
UPDATES = defaultdict(lambda: 100) | dict.fromkeys(("tqcflow", "classic", "mixed", "SBX"), 1000)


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
    entries = [(name, cores) for name in ("tqcflow", "classic", "mixed", "mixed reference")]
    entries += [(name, n) for name in ("sb3-contrib", "TorchRL") for n in sorted({1, cores})]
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


if __name__ == "__main__":
    main()
