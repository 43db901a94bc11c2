"""The train stage: load the learners and the replays, run minibatch SGD, commit a checkpoint."""

import logging
from collections.abc import Mapping

from ..config.model import TrainConfig
from ..policy.loading import policies_after
from ..stopwatch import Stopwatch
from ..store.checkpoints import pack, tensor_digest
from ..store.entries import Checkpoint, File, Train
from ..store.publishing import publish
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from .choice import Learners, choose
from .replay import Replay
from .room import check_room
from .trainee import Trainee

logger = logging.getLogger("tqcflow.stage")


def train(run: Run, work: Assignment, replays: dict[str, Replay], learners: Learners) -> Outcome:
    """`replays`, by policy id, and `learners` are what the caller keeps warm."""
    number, config, watch = work.step.round, work.config, Stopwatch()
    choice = choose(config)
    check_room(run.state.spaces, config)
    policies = policies_after(run, number - 1, config, run.state.spaces)
    trainees = {name: Trainee(run, number, config, name, own) for name, own in policies.items()}

    metrics = {}
    for name in sorted(set(config.train.policies or trainees) & set(trainees)):
        if name not in replays or not replays[name].suits(config.train):
            replays[name] = Replay(name, policies[name].spaces, config.train)
        trainees[name].take_in(replays[name])
        watch.lap("load")
        if replays[name].size:
            metrics[name] = trainees[name].learn(replays[name], learners, choice)
            figures = ", ".join(f"{key} {value:.4g}" for key, value in metrics[name].items())
            logger.info("Trained %s with the %s: %s.", name, choice, figures)
        watch.lap("update")

    contents, checkpoints, digest = _checkpoints(number, trainees, run.state.format)
    manifest = Train(
        round=number,
        config=work.digest,
        inputs=work.inputs,
        checkpoint=checkpoints,
        digest=digest,
        updates=sum(trainee.updates for trainee in trainees.values()),
        metrics=metrics,
        learner=str(choice),
        pruned=_surplus_learners(run.state, number, config.train),
        seconds=watch.seconds(),
    )
    outcome = publish(run, work, manifest, contents)
    if outcome in (Outcome.COMMITTED, Outcome.SUPERSEDED):
        for old in filter(None, map(run.state.trained, manifest.pruned)):
            for checkpoint in old.checkpoint.values():
                run.store.delete(checkpoint.learner.path)
    return outcome


def _checkpoints(
    round: int, trainees: Mapping[str, Trainee], format: int
) -> tuple[dict[File, bytes], dict[str, Checkpoint], str]:
    """The files' contents, each policy's files, and the digest of all their tensors."""
    contents, checkpoints, tensors = {}, {}, {}
    for name, own in trainees.items():
        files = {}
        parts = {"policy": own.policy.to_bytes(format), "learner": pack(own.rest, {}, format)}
        for part, data in parts.items():
            stem = f"checkpoints/{round:06d}-train-{name}-{part}"
            files[part] = File.of(data, stem, ".safetensors")
            contents[files[part]] = data
        checkpoints[name] = Checkpoint(**files)
        tensors |= {f"{name}/{key}": x for key, x in (own.policy.tensors() | own.rest).items()}
    return contents, checkpoints, tensor_digest(tensors)


def _surplus_learners(state: State, round: int, settings: TrainConfig) -> list[int]:
    if settings.keep_learners == "all":
        return []
    champion = state.champions.before(round)
    old = (number for number in state.learners if number <= round - settings.keep_learners)
    return [number for number in old if not champion or number != champion.number]
