"""One policy's way through a round of training."""

import logging
from dataclasses import replace

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config, TrainConfig
from ..config.values import value_at
from ..errors import DivergedError, InputError
from ..model.heads import ActionHead
from ..model.outliers import FEW, sane_range
from ..model.value_scale import value_scale
from ..policy.policy_file import LearnerFile, PolicyFile
from ..seeds import generator
from ..store.run import Run
from .backends.catalog import Backend
from .learner import Hyperparameters, LearnerSetup, Rates, Statistics, TQCLearner, initial_state
from .replay.buffer import Replay, load_transitions
from .replay.prioritized import carry_over, prioritized_sgd
from .replay.sequences import sample_sequences
from .rescaling import in_reward_units, rescaled
from .sgd import do_minibatch_sgd

_KEPT_VALUES = 10**7  # a larger round is read twice, rather than held in memory twice

logger = logging.getLogger("tqcflow")


def initial_learner(config: Config, policy_id: str, policy: PolicyFile) -> LearnerFile:
    rng = generator(config.seed, "critics", policy_id)
    return LearnerFile(policy.spec, initial_state(policy.spec, config.train.initial_alpha, rng))


def learner_setup(
    train: TrainConfig, policy: PolicyFile, learner: LearnerFile, env_steps: int = 0
) -> LearnerSetup:
    """`env_steps` is how many the run had before this round, for the schedules."""
    tensors = {name: x for name, x in learner.tensors.items() if name != "priorities"}
    settings = hyperparameters(train, learner.spec.head, env_steps)
    return LearnerSetup(learner.spec, policy.weights | tensors, settings, policy.preprocessor())


def hyperparameters(train: TrainConfig, head: ActionHead, env_steps: int) -> Hyperparameters:
    auto = head.target_entropy(train.entropy_per_action, train.entropy_fraction)
    rates = train.actor_lr, train.critic_lr, train.alpha_lr
    return Hyperparameters(
        target_entropy=auto if train.target_entropy == "auto" else train.target_entropy,
        drop_per_critic=train.top_quantiles_to_drop_per_net,
        huber_threshold=train.huber_threshold,
        actor_delay=train.actor_delay,
        lowest_critic=train.actor_value == "min",
        tau=train.tau,
        rates=Rates(*(value_at(rate, env_steps) for rate in rates)),
        grad_clip=train.grad_clip,
        tf32=train.tf32,
    )


def sgd(
    config: Config, learner: TQCLearner, replay: Replay, updates: int, rng: np.random.Generator
) -> Statistics:
    """Draw a train batch for `updates` updates in each epoch, and run the epochs."""
    train, policy = config.train, config.policy
    rows = updates * train.minibatch_size
    if policy.recurrent:
        batch = sample_sequences(replay, rows, policy.max_seq_len, policy.burn_in, rng)
    else:
        batch = replay.rows(rng.integers(replay.size, size=rows))
    standardized = ["n_step_return" for _ in train.standardize_fields]  # it can only be rewards
    for name in standardized:
        batch[name] = batch[name].astype(np.float32)  # as the first release did, to the last bit
    options = train.num_sgd_iter, train.minibatch_size, standardized
    return do_minibatch_sgd(batch, {"default": learner}, *options, rng=rng)["default"]


class Trainee:
    """`policy` and `learner_state` become the round's two files.

    A frozen policy does not `learn`, and so keeps the previous round's tensors.
    """

    def __init__(self, run: Run, round: int, config: Config, name: str, policy: PolicyFile) -> None:
        self._run, self._round, self._config, self._name = run, round, config, name
        self.policy, self.updates, self._new_rows = policy, 0, 0
        self.learner_state = self._earlier_state()
        self._priorities = self.learner_state.tensors.pop("priorities", None)

    def take_in(self, replay: Replay) -> None:
        """Add the round's rows to the replay, and to the observation statistics."""
        moments, fresh = self.policy.moments, {}
        for samples in self._run.state.samples(self._round, self._name):
            batch = load_transitions(self._run, samples.file, self._config.train)
            obs = self._without_outliers(batch, "obs", samples.file.path, FEW)
            self._without_outliers(
                batch, "n_step_return", samples.file.path, FEW * self._config.train.n_step
            )
            moments = moments and moments.merged(obs)
            self._new_rows += batch.count
            if self._new_rows * batch["obs"].shape[1] < _KEPT_VALUES:
                fresh[samples.file] = batch
        self.policy = replace(self.policy, moments=moments)
        replay.update(self._run, self._round, fresh)

    def learn(self, replay: Replay, backend: Backend) -> Statistics:
        config, train, place = self._config, self._config.train, (self._round, self._name)
        this_round, size = self._run.state.rounds[self._round - 1], train.minibatch_size
        state = rescaled(self.learner_state, replay, train)
        setup = learner_setup(train, self.policy, state, this_round.steps_before)
        learner = backend.make(setup, replay, size, generator(config.seed, "noise", *place))
        updates = train.updates_per_epoch(this_round.env_steps)
        rng, extra = generator(config.seed, "replay", *place), {}
        if train.prioritized:
            priorities = carry_over(self._priorities, self._new_rows, replay.size)
            statistics = prioritized_sgd(replay.rows(), priorities, learner, updates, size, rng)
            extra["priorities"] = priorities
        else:
            statistics = sgd(config, learner, replay, updates, rng)

        tensors = learner.tensors()
        self._require_finite(statistics | tensors)
        self.updates = int(tensors["updates"][0] - setup.tensors["updates"][0])
        self.policy = replace(self.policy, weights={k: tensors.pop(k) for k in self.policy.weights})
        self.learner_state = LearnerFile(setup.spec, tensors | extra)
        return in_reward_units(statistics, value_scale(tensors))

    def _without_outliers(self, batch: SampleBatch, name: str, path: str, few: int) -> np.ndarray:
        """A column, with each absurd value reported and moved to the edge of the others."""
        values, factor = batch[name], self._config.train.outlier_factor
        if factor is None:
            return values
        sane = values.clip(*sane_range(values, factor, few))
        if (absurd := np.argwhere(sane != values)).size:
            row, *index = absurd[0]
            logger.warning(
                "%s is %.6g in row %d of %s/%s, far from all other rows. It is kept out of the "
                "normalising statistics; see train.outlier_factor.",
                *(
                    f"{name}{[*map(int, index)] or ''}",
                    values[*absurd[0]],
                    row,
                    self._run.url,
                    path,
                ),
            )
        return sane

    def _require_finite(self, values: dict[str, np.ndarray | float]) -> None:
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise DivergedError(
                    f"training diverged in round {self._round}: {name} of policy {self._name} is "
                    "not finite. Nothing of it was committed. Check the scale of rewards and "
                    "observations, or lower the rates: "
                    f"{self._run.rerun_command('train', self._round)} --set train.critic_lr=…"
                )

    def _earlier_state(self) -> LearnerFile:
        run, earlier = self._run, self._round - 1
        before = run.state.trained(earlier)
        if before is None:
            return initial_learner(self._config, self._name, self.policy)
        if earlier not in run.state.learners:
            raise InputError(
                f"round {self._round} trains from the learner of round {earlier}, which was "
                "pruned. A higher train.keep_learners keeps more of them."
            )
        return LearnerFile.from_bytes(run.load(before.checkpoint[self._name].learner), self.policy)
