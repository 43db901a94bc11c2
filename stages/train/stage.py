"""The train stage: load the learners and the replays, run minibatch SGD, commit a checkpoint."""

import logging
from collections.abc import Mapping

from ..config.model import TrainConfig
from ..learner.backends.selection import WarmBackend, choose_backend
from ..policy.loading import policies_after
from ..policy.tensor_file import tensor_digest
from ..store.entries import Checkpoint, File, Train
from ..store.publishing import publish
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome, Stopwatch
from .memory_budget import check_memory
from .policy_trainer import PolicyTrainer
from .replay import Replay
from .reward_search import is_searching

logger = logging.getLogger("tqcflow.stage")


def train(run: Run, work: Assignment, replays: dict[str, Replay], warm: WarmBackend) -> Outcome:
    """The caller keeps `replays`, by policy id, and `warm` from round to round, to save time."""
    number, watch = work.step.round, Stopwatch()
    config = work.config.with_time_limit(run.state.time_limit(number))
    backend = warm.reuse(choose_backend(config, run.state.spaces.values()))
    check_memory(run.state.spaces, config, backend)
    policies = policies_after(run, number - 1, config, run.state.spaces)
    trainers = {
        name: PolicyTrainer(run, number, config, name, policy) for name, policy in policies.items()
    }

    metrics = {}
    for name in sorted(set(config.train.policies or trainers) & set(trainers)):
        if name not in replays or not replays[name].suits(config.train, config.priced_limits):
            replays[name] = Replay(name, policies[name], config.train, config.priced_limits)
        trainers[name].take_in(replays[name])
        watch.lap("load")
        if replays[name].size:
            with backend.in_use():
                metrics[name] = trainers[name].learn(replays[name], backend)
            figures = ", ".join(f"{key} {value:.4g}" for key, value in metrics[name].items())
            logger.info("Trained %s with the %s: %s.", name, backend, figures)
        watch.lap("update")

    contents, checkpoints, digest = _checkpoints(number, trainers)
    was_random = any(shard.random for shard in run.state.rounds[number - 1].shards)
    may_search = was_random and config.rollout.random_steps == "auto" and bool(metrics)
    manifest = Train(
        round=number,
        config=work.digest,
        inputs=work.inputs,
        checkpoint=checkpoints,
        digest=digest,
        updates=sum(trainer.updates for trainer in trainers.values()),
        metrics=metrics,
        learner=str(backend),
        searching=may_search and all(is_searching(replays[name]) for name in metrics),
        prices={name: each.prices for name, each in trainers.items() if each.prices},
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
    round: int, trainers: Mapping[str, PolicyTrainer]
) -> tuple[dict[File, bytes], dict[str, Checkpoint], str]:
    """The files' contents, each policy's files, and the digest of all their tensors."""
    contents, checkpoints, tensors = {}, {}, {}
    for name, trainer in trainers.items():
        policy, learner, files = trainer.policy, trainer.learner_state, {}
        parts = {"policy": policy.to_bytes(), "learner": learner.to_bytes()}
        for part, data in parts.items():
            stem = f"checkpoints/{round:06d}-train-{name}-{part}"
            files[part] = File.of(data, stem, ".safetensors")
            contents[files[part]] = data
        checkpoints[name] = Checkpoint(**files)
        tensors |= {f"{name}/{key}": x for key, x in (policy.tensors() | learner.tensors).items()}
    return contents, checkpoints, tensor_digest(tensors)


def _surplus_learners(state: State, round: int, settings: TrainConfig) -> list[int]:
    if settings.keep_learners == "all":
        return []
    promoted = state.promotions.before(round)
    old = (number for number in state.learners if number <= round - settings.keep_learners)
    return [number for number in old if number != promoted]
