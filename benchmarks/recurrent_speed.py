"""One recurrent update, tuned and in plain torch, which is what classic runs have.

Both have the same networks and settings, and take turns. Run it on a quiet machine.
"""

import statistics
import tempfile

from machine import describe_machine

from tqcflow.stages import TQCConfig

UPDATES, TURNS = 200, 5
# Every key in which the recipes differ for the time of an update.
SAME = {"policy.hidden": [256, 256], "train.critic_hidden": [256, 256], "train.actor_delay": 1}
SAME |= {"train.actor_value": "mean", "train.minibatch_size": 256, "train.updates": UPDATES}


def main() -> None:
    print(f"On {describe_machine()}:\n\n| memory | plain torch, ms | tuned, ms | speed |")
    print("|---|---|---|---|")
    for memory in "gru", "lstm":
        times = {"classic": [], "modern": []}
        with tempfile.TemporaryDirectory() as folder:
            config = (
                TQCConfig().environment("Pendulum-v1").general(**SAME).policies(recurrent=memory)
            )
            config.evaluation(every=10**6).general(rounds=10**6)
            runs = {name: config.training(recipe=name).build(f"{folder}/{name}") for name in times}
            for _ in range(1 + TURNS):
                for name, algorithm in runs.items():
                    times[name].append(1000 * algorithm.train()["seconds"]["train"] / UPDATES)
            for algorithm in runs.values():
                algorithm.close()
        plain, tuned = (statistics.median(each[1:]) for each in times.values())
        print(f"| {memory} | {plain:.1f} | {tuned:.1f} | {plain / tuned:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
