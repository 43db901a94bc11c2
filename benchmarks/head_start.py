"""What a head start is worth: a controller's log, a mixed replay, or a run on another plant."""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scoring import fresh_scores

from tqcflow.flows.cli.data import import_
from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.config.files import parse_assignments

LANDER, HOPPER = "LunarLanderContinuous-v3", "Hopper-v4"
PENDULUM_GOAL = -200


def score(result: dict[str, Any]) -> float:
    """The mean of a round's deciding and held-out episodes."""
    return fmean([result["evaluation"]["mean"], result["evaluation"]["held_out"]["mean"]])


def figure(scores: np.ndarray) -> str:
    return f"{scores.mean():.1f} ± {scores.std(ddof=1) / np.sqrt(len(scores)):.1f}"


def write_log(path: Path, env: gymnasium.Env, controller: Any, episodes: int) -> None:
    rows = []
    for episode in range(episodes):
        obs, done = env.reset(seed=1000 + episode)[0], False
        while not done:
            action = np.float32(controller(obs))
            new_obs, reward, terminated, truncated, _ = env.step(action)
            row = {"obs": obs, "new_obs": new_obs, "actions": action, "rewards": float(reward)}
            rows.append(row | {"terminateds": bool(terminated), "truncateds": bool(truncated)})
            obs, done = new_obs, terminated or truncated
    pq.write_table(pa.Table.from_pylist(rows), path)


def lander(folder: Path, seed: int, settings: list[str]) -> None:
    """From 100 episodes of Gymnasium's own controller, and on for 50,000 steps."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    env, run = gymnasium.make(LANDER), str(folder / "run")
    controller = SimpleNamespace(act=lambda obs: heuristic(env, obs), reset=lambda: None)
    write_log(folder / "log.parquet", env, controller.act, 100)
    given = ["start_from=logs", f"seed={seed}", *settings]
    import_(run, str(folder / "log.parquet"), source=LANDER, assignments=given)
    steps, scores = 0, []
    with TQCConfig().build(run) as algorithm:
        while steps < 50_000:
            result = algorithm.train()
            steps += result["env_steps"]
            scores.append(score(result))
    policy = load_policy(run)
    theirs, ours = fresh_scores(controller, env), fresh_scores(policy, env)
    print(f"rounds: {' '.join(f'{x:.0f}' for x in scores)}")
    print(
        f"seed {seed}: round 1 {scores[0]:.0f}, lowest later {min(scores[1:]):.0f}; on fresh "
        f"episodes the controller {figure(theirs)}, round {policy.round} {figure(ours)}, "
        f"difference {figure(ours - theirs)}"
    )


def hopper(folder: Path, seed: int, settings: list[str]) -> None:
    """From the whole replay of a run that was stopped once it collected 1,500 an episode."""
    returns, episodes, steps = [], [], 0
    with TQCConfig().environment(HOPPER).general(seed=seed).build(folder / "first") as first:
        first.config.evaluation(every=1000)
        while fmean(returns[-3:] or [0]) < 1500:
            result = first.train()
            returns.append(result["rollout_return"])
            episodes.append(result["episodes"])
            steps += result["env_steps"]
    print(f"seed {seed}: the log has {steps:,} rows, with a mean return of ", end="")
    print(f"{np.average(returns, weights=episodes):.0f}")
    for name, extra in ("start_from: logs", []), ("cloning", ["train.imitation=1e6"]):
        run, given = str(folder / name), [f"seed={seed}", "start_from=logs", "rollout.steps=0"]
        import_(run, f"{first.run}/samples", source=HOPPER, assignments=given + settings + extra)
        with TQCConfig().build(run) as algorithm:
            curve = " ".join(f"{score(algorithm.train()):.0f}" for _ in range(4))
        last = fresh_scores(load_policy(run, round=4), gymnasium.make(HOPPER))
        print(f"{name}: rounds {curve}; the last on fresh episodes {figure(last)}", flush=True)


def weighted(env: gymnasium.Env, mass: float) -> gymnasium.Env:
    env.unwrapped.m = mass
    return env


def transfer(folder: Path, seed: int, settings: list[str]) -> None:
    """Steps until Pendulum reaches its goal, cold and from runs with a lighter pendulum."""
    for mass in 0.8, 0.5:
        from_mass(folder / str(mass), mass, seed, settings)


def from_mass(folder: Path, mass: float, seed: int, settings: list[str]) -> None:
    lighter = {"id": "head_start:weighted", "kwargs": {"mass": mass}}
    config = TQCConfig().environment("Pendulum-v1", wrappers=[lighter]).general(seed=seed + 100)
    with config.evaluation(episodes=5).build(folder / "source") as source:
        for _ in range(5):
            source.train()
    untouched = fresh_scores(load_policy(source.run), gymnasium.make("Pendulum-v1"))
    needed = {}
    for name, start in ("cold", None), ("warm", source.run):
        config = TQCConfig().environment("Pendulum-v1").rollouts(steps=200)
        config.general(seed=seed, start_from=start, **parse_assignments(settings))
        with config.build(folder / name) as algorithm:
            while score(result := algorithm.train()) < PENDULUM_GOAL:
                pass
        needed[name] = 200 * result["round"]
    print(f"mass {mass}, seed {seed}: the source's policy scores {figure(untouched)}; {needed}")


def geared(env: gymnasium.Env, gain: float) -> gymnasium.Env:
    return gymnasium.wrappers.TransformAction(env, lambda action: gain * action, None)


def change(folder: Path, seed: int, settings: list[str]) -> None:
    """Steps until Pendulum reaches its goal after the motor's gain has changed by half."""

    def steps_to_the_goal(run: Path, gain: float, at_least: int = 0) -> int:
        motor = {"id": "head_start:geared", "kwargs": {"gain": gain}}
        config = TQCConfig().environment("Pendulum-v1", wrappers=[motor]).rollouts(steps=200)
        config.general(seed=seed, rounds=1000, **parse_assignments(settings))
        with config.build(run) as algorithm:
            steps = 200
            while score(algorithm.train()) < PENDULUM_GOAL or steps < at_least:
                steps += 200
        return steps

    steps_to_the_goal(folder / "old", 2, at_least=10_000)
    going_on, new = (steps_to_the_goal(folder / name, 1) for name in ("old", "new"))
    print(f"seed {seed}: going on takes {going_on:,} steps, and a new run {new:,}")


def main() -> None:
    trials = {each.__name__: each for each in (lander, hopper, transfer, change)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE")
    given = parser.parse_args()
    for seed in given.seeds:
        with tempfile.TemporaryDirectory() as folder:
            trials[given.trial](Path(folder), seed, given.set)


if __name__ == "__main__":
    main()
