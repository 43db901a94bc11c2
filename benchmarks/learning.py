"""Train each kind of task on seeds 0 to 2, and score its promoted policy on 100 fresh episodes."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from scoring import fresh_scores, fresh_team_returns

from tqcflow.stages import TQCConfig, load_policy

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"
sys.path.append(str(EXAMPLES))


@dataclass(frozen=True)
class Task:
    source: str
    budget: int
    """Environment steps."""
    goal: float | None
    """None: beat random agents by five standard errors of the paired difference."""
    overrides: dict[str, Any] = field(default_factory=dict)
    control: bool = False
    """It lacks what is being shown, and so must miss the goal."""


FETCH = {"imports": ["gymnasium_robotics"], "rollout.hindsight": 4}
TASKS = {
    "cartpole": Task("CartPole-v1", 30_000, 475),
    "acrobot": Task("Acrobot-v1", 50_000, -100),
    "mountain-car": Task("MountainCarContinuous-v0", 50_000, 90),
    "hidden-velocity": Task("hidden_velocity.yaml", 50_000, -250),
    "hidden-velocity-no-memory": Task(
        "hidden_velocity.yaml", 50_000, -250, {"policy.recurrent": None}, control=True
    ),
    "delayed-cue": Task("delayed_cue.yaml", 10_000, 0.95),
    "spread-shared": Task("spread.yaml", 50_000, None),
    "spread-separate": Task("spread.yaml", 50_000, None, {"env.policy_mapping": {"*": "{agent}"}}),
    "fetch-reach": Task("FetchReach-v4", 20_000, 0.95, FETCH),
}


def use_robotics() -> None:
    """gymnasium-robotics needs an older MuJoCo than ours, so both get a folder of their own."""
    folder = HERE / ".robotics"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        subprocess.run([*pip, "gymnasium-robotics==1.4.2", "mujoco==3.3.7"], check=True)
    # In front of the installed MuJoCo, here and in the workers.
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = str(folder)
    importlib.import_module("gymnasium_robotics")


def named(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def score(task: Task, config: TQCConfig, run: str) -> tuple[np.ndarray, float]:
    """The episodes' scores, and the mean that they must reach."""
    env = named(config.env.id)() if ":" in config.env.id else gymnasium.make(config.env.id)
    for wrapper in config.env.wrappers:
        env = named(wrapper.id)(env)
    if task.goal is not None:
        success = config.evaluate.metric == "success_rate"
        return fresh_scores(load_policy(run), env, success), task.goal
    separate = config.env.policy_mapping
    team = {
        agent: load_policy(run, policy=agent if separate else None) for agent in env.possible_agents
    }
    ours, random = fresh_team_returns(team, env), fresh_team_returns({}, env)
    print(f"random agents score {random.mean():.1f}", file=sys.stderr)
    return ours, random.mean() + 5 * (ours - random).std() / np.sqrt(len(ours))


def measure(name: str, seed: int, threads: int | None) -> bool:
    task, began = TASKS[name], time.perf_counter()
    if task.overrides is FETCH:
        use_robotics()
    example = EXAMPLES / task.source
    config = (
        TQCConfig.from_file(example) if example.exists() else TQCConfig().environment(task.source)
    )
    config.general(seed=seed, **task.overrides).training(threads=threads)
    with tempfile.TemporaryDirectory() as run, config.build(run) as algorithm:
        steps = sum(algorithm.train()["env_steps"] for _ in range(algorithm.config.rounds))
        seconds = time.perf_counter() - began
        scores, goal = score(task, algorithm.config, run)
    passed = steps <= task.budget and (scores.mean() >= goal) != task.control
    figure = f"{scores.mean():.4g} ± {scores.std() / np.sqrt(len(scores)):.2g}"
    wanted = f"{'<' if task.control else '≥'} {goal:.4g}"
    cells = name, seed, f"{steps:,}", figure, wanted, "yes" if passed else "NO", f"{seconds:.0f}"
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    print("| task | seed | steps | score | goal | met | seconds |\n|---|---|---|---|---|---|---|")
    results = [
        measure(n, seed, arguments.threads) for n in arguments.tasks for seed in arguments.seeds
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
