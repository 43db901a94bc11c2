"""Search settings with Optuna. From this folder: python search.py

Each trial is an ordinary run, which can be continued, or compared by `tqcflow report`.
"""

import argparse
import tempfile
from pathlib import Path

import optuna

from tqcflow.stages import TQCConfig


def objective(trial: optuna.Trial, folder: str, rounds: int) -> float:
    rate = trial.suggest_float("rate", 1e-4, 1e-2, log=True)
    config = TQCConfig.from_file("tank.yaml").training(
        actor_lr=rate,
        critic_lr=rate,
        gamma=trial.suggest_categorical("gamma", [0.8, 0.9, 0.98]),
        top_quantiles_to_drop_per_net=trial.suggest_int("drop", 0, 5),
    )
    with config.build(f"{folder}/trial-{trial.number}") as algorithm:
        trial.set_user_attr("run", algorithm.run)
        for round in range(1, rounds + 1):
            evaluation = algorithm.train()["evaluation"]
            trial.report(evaluation["mean"], round)
            if trial.should_prune():
                raise optuna.TrialPruned
    # The search picks by the deciding seeds, so the held-out ones still give an honest score.
    trial.set_user_attr("held_out", evaluation["held_out"]["mean"])
    return evaluation["mean"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--folder", type=Path, default=Path("runs"))
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    folder = tempfile.mkdtemp(prefix="search-", dir=given.folder)  # so that no old run is continued

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    # A trial that diverges raises a RuntimeError. It counts as failed, and the search goes on.
    study.optimize(lambda t: objective(t, folder, given.rounds), given.trials, catch=RuntimeError)
    best = study.best_trial
    print(f"{best.params} scores {best.user_attrs['held_out']:.2f}: {best.user_attrs['run']}")


if __name__ == "__main__":
    main()
