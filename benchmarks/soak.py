"""Kill flows and workers at random moments and race writers, then compare with a calm run.

Half happens on disk and half on MinIO, under a real Prefect server. It needs Linux. With
`--runner container`, the kills also hit warm stages. That needs `make images`, DOCKER_HOST and
root.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import signal
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

import docker
from servers import minio_server, new_bucket, prefect_server, serving, wait_for

MARK = "TQCFLOW_SOAK"
STAGES = ("rollout", "train", "evaluate")
SETTINGS = {
    "env.id": "Pendulum-v1",
    "env.max_episode_steps": 20,
    "rollout.steps": 40,
    "rollout.shards": 2,
    "rollout.random_steps": 80,
    "policy.hidden": [32],
    "train.critic_hidden": [32],
    "train.updates": 30,
    "train.replay_capacity": 500,
    "train.keep_learners": 3,
    "evaluate.episodes": 4,
    "evaluate.shards": 2,
    **{f"run_on.{stage}.retries": 100 for stage in STAGES},
    **{f"run_on.{stage}.env": [MARK] for stage in STAGES},
}
# Flows are forked from a process that has imported all this, so that few kills land in imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["tqcflow.flows.training", "tqcflow.stages.learner.kernels.continuous"]
)


def flow(run: str, rounds: int, mark: str, given: argparse.Namespace) -> None:
    from tqcflow.flows import training_flow

    os.environ[MARK] = mark  # its workers inherit it
    overrides = SETTINGS | {"rollout.lag": given.lag}
    training_flow(run=run, rounds=rounds, overrides=overrides, runner=given.runner)


def workers(mark: str) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [int(path.parent.name)] * (f"{MARK}={mark}".encode() in path.read_bytes())
    return found


def soak(url: str, events: list[str], rng: random.Random, given: argparse.Namespace) -> Any:
    """Returns the run, with its last round finished."""
    from tqcflow.flows.runners.container import ABANDONED_AFTER
    from tqcflow.stages.maintenance.gc import collect_garbage
    from tqcflow.stages.store.run import Run

    run, mark, victim = Run.for_writing(url), uuid.uuid4().hex, None

    def start(rounds: int) -> Any:
        process = PROCESSES.Process(target=flow, args=(url, rounds, mark, given), daemon=True)
        process.start()
        return process

    def stop(process: Any) -> None:
        process.kill()
        process.join()
        wait_for(lambda: not workers(mark), 10 if given.runner == "local" else 30)

    def finish(*flows: Any) -> None:
        for each in flows:
            while each.is_alive():
                each.join(0.3)
                if run.log.refresh().rounds:
                    collect_garbage(run)
            assert each.exitcode == 0, f"a flow that was not killed ended with {each.exitcode}"

    for event in events:
        state = run.log.refresh()
        if event == "race":
            if victim:
                victim = stop(victim)
            finish(start(state.last_trained + 3), start(state.last_trained + 3))
            continue
        victim, seen = victim or start(10**6), state.entries
        if event == "worker" or rng.random() < 0.85:  # or else in its start-up
            wait_for(
                lambda v=victim, n=seen: run.log.refresh().entries > n + 1 or not v.is_alive(), 300
            )
        time.sleep(rng.uniform(0, 0.4))
        assert victim.is_alive(), "a flow died by itself"
        if event == "worker":
            os.kill(rng.choice(wait_for(lambda: workers(mark))), signal.SIGKILL)
        else:
            victim = stop(victim)
    assert victim is None
    if given.runner == "container":
        time.sleep(max(ABANDONED_AFTER.values()).total_seconds())  # so the last flow removes all
    finish(start(run.log.refresh().last_trained + 1))
    assert not workers(mark), "a worker outlived its flow"
    if given.runner == "container":
        ours: Any = {"label": f"tqcflow.run={run.url}"}
        assert not docker.from_env().containers.list(True, filters=ours), "a container is left"
    return run


def history(state: Any, rounds: int) -> list[Any]:
    return [
        (own.train.digest, own.evaluation.scores, own.evaluation.promoted)
        for own in list(state.rounds)[:rounds]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("kills", 200), ("races", 50), ("seed", 0), ("lag", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--runner", choices=["local", "container"], default="local")
    given, engine = parser.parse_args(), os.environ.get("DOCKER_HOST", "")
    rng, servers = random.Random(given.seed), {"AWS_ENDPOINT_URL": minio_server}
    with (
        tempfile.TemporaryDirectory() as name,
        serving(Path(name), PREFECT_API_URL=prefect_server, **servers),
    ):
        from tqcflow.stages import TQCConfig
        from tqcflow.stages.maintenance.verify import verify
        from tqcflow.stages.store.run import Run

        runs, os.environ["DOCKER_HOST"] = [], engine
        for url in f"{name}/soaked", f"{new_bucket()}/soaked":
            events = ["worker" if n % 4 == 1 else "flow" for n in range(given.kills // 2 - 1)]
            events += ["race"] * (given.races // 2)
            rng.shuffle(events)
            runs.append(run := soak(url, [*events, "flow"], rng, given))
            assert verify(run)[1] == []
            counts, place = dict(Counter([*events, "flow"])), "MinIO" if "://" in url else "disk"
            print(f"{place}: {counts}, {run.state.last_trained} rounds", flush=True)
        with TQCConfig().general(**SETTINGS).rollouts(lag=given.lag).build(f"{name}/calm") as calm:
            for _ in range(max(run.state.last_trained for run in runs)):
                calm.train()
        expected = Run.existing(calm.run).state
        for run in runs:
            rounds = run.state.last_trained
            assert history(run.state, rounds) == history(expected, rounds), run.url
    print("Every digest, score and promotion equals the calm run's, and no process is left.")


if __name__ == "__main__":
    main()
