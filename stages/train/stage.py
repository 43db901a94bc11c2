"""The train stage: load the learner and the replay, run minibatch SGD, commit a checkpoint."""

import dataclasses
import logging
from collections.abc import Mapping

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config, TrainConfig
from ..errors import DivergedError, InputError
from ..policy.loading import policies_after
from ..policy.policy_file import PolicyFile
from ..policy.weights import Tensors
from ..seeds import generator
from ..stopwatch import Stopwatch
from ..store.checkpoints import pack, tensor_digest, unpack
from ..store.entries import Checkpoint, File, Train
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from .choice import choose, make_learner
from .learner import Statistics, initial_state
from .replay import Replay, check_replay_fits, read_transitions, round_samples
from .sgd import do_minibatch_sgd

logger = logging.getLogger("tqcflow.stage")


def train(run: Run, work: Assignment, replays: dict[str, Replay]) -> Outcome:
    """`replays` is the caller's cache, by policy id."""
    number, config, watch = work.step.round, work.config, Stopwatch()
    settings, choice = config.train, choose(config.train)
    check_replay_fits(run.state.spaces, settings)
    policies = policies_after(run, number - 1, config, run.state.spaces)
    per_epoch = settings.updates_per_epoch(run.state.rounds[number - 1].env_steps)

    batches: dict[str, SampleBatch] = {}
    learners = {}
    for name, policy in policies.items():
        files = [samples.file for samples in round_samples(run, number, name)]
        fresh = {file: read_transitions(run, file, settings) for file in files}
        policies[name] = policy = _observe(policy, fresh)
        if name not in replays or not replays[name].suits(settings):
            replays[name] = Replay(name, policy.spaces, settings)
        replays[name].update(run, number, fresh)

        rng = generator(config.seed, "replay", number, name)
        batches[name] = replays[name].sample(per_epoch * settings.minibatch_size, rng)
        state = _learner_state(run, number - 1, config, name, policy)
        noise = generator(config.seed, "noise", number, name)
        learners[name] = make_learner(choice, settings, policy, state, noise)
    watch.lap("load")

    metrics = do_minibatch_sgd(
        batches,
        learners,
        settings.num_sgd_iter,
        settings.minibatch_size,
        settings.standardize_fields,
        rng=generator(config.seed, "minibatches", number),
    )
    watch.lap("update")
    for name, statistics in metrics.items():
        figures = ", ".join(f"{key} {value:.4g}" for key, value in statistics.items())
        logger.info("Trained %s with the %s: %s.", name, choice, figures)

    contents, checkpoints, everything = {}, {}, {}
    for name, learner in learners.items():
        tensors = learner.tensors()
        _require_finite(number, metrics[name], tensors)
        weights = {key: tensors.pop(key) for key in policies[name].weights}
        policy = dataclasses.replace(policies[name], weights=weights)
        parts = {}
        for part, data in ("policy", policy.to_bytes()), ("learner", pack(tensors, {})):
            stem = f"checkpoints/{number:06d}-train-{name}-{part}"
            parts[part] = File.of(data, stem, ".safetensors")
            contents[parts[part]] = data
        checkpoints[name] = Checkpoint(**parts)
        everything |= {f"{name}/{key}": x for key, x in (policy.tensors() | tensors).items()}
    manifest = Train(
        round=number,
        config=work.digest,
        inputs=work.inputs,
        checkpoint=checkpoints,
        digest=tensor_digest(everything),
        updates=per_epoch * settings.num_sgd_iter,
        metrics=metrics,
        learner=str(choice),
        pruned=_surplus_learners(run.state, number, settings),
        seconds=watch.seconds(),
    )
    outcome = run.publish(work, manifest, contents)
    if outcome in (Outcome.COMMITTED, Outcome.SUPERSEDED):
        for old in filter(None, map(run.state.trained, manifest.pruned)):
            for checkpoint in old.checkpoint.values():
                run.store.delete(checkpoint.learner.path)
    return outcome


def first_state(config: Config, policy_id: str, policy: PolicyFile) -> Tensors:
    settings, rng = config.train, generator(config.seed, "critics", policy_id)
    sizes = settings.critic_hidden, settings.n_critics, settings.n_quantiles
    return initial_state(policy.weights, *sizes, settings.initial_alpha, rng)


def _observe(policy: PolicyFile, fresh: Mapping[File, SampleBatch]) -> PolicyFile:
    """The policy with a round's rows merged into its observation statistics."""
    moments = policy.moments
    for batch in fresh.values():
        moments = moments and moments.merged(batch["obs"])
    return dataclasses.replace(policy, moments=moments)


def _learner_state(run: Run, round: int, config: Config, name: str, policy: PolicyFile) -> Tensors:
    before = run.state.trained(round)
    if before is None:
        return first_state(config, name, policy)
    if round not in run.state.learners:
        raise InputError(
            f"round {round + 1} trains from the learner of round {round}, which was pruned. "
            "A higher train.keep_learners keeps more of them."
        )
    return unpack(run.load(before.checkpoint[name].learner))[0] | policy.weights


def _require_finite(round: int, statistics: Statistics, tensors: Tensors) -> None:
    for name, value in (statistics | tensors).items():
        if not np.isfinite(value).all():
            raise DivergedError(
                f"training diverged in round {round}: {name} is not finite. Nothing of it was "
                "committed. Check the scale of rewards and observations, or lower the rates."
            )


def _surplus_learners(state: State, round: int, settings: TrainConfig) -> list[int]:
    if settings.keep_learners == "all":
        return []
    champion = state.champion_before(round)
    old = (number for number in state.learners if number <= round - settings.keep_learners)
    return [number for number in old if not champion or number != champion.round]
