"""One policy's way through a round of training."""

from dataclasses import replace

import numpy as np

from ..config.model import Config, TrainConfig
from ..errors import DivergedError, InputError
from ..model.heads import ActionHead
from ..policy.policy_file import LearnerFile, PolicyFile
from ..seeds import generator
from ..store.run import Run
from .backends.catalog import Backend
from .learner import Hyperparameters, LearnerSetup, Rates, Statistics, TQCLearner, initial_state
from .replay.buffer import Replay, load_transitions
from .replay.prioritized import carry_over, prioritized_sgd
from .replay.sequences import sample_sequences
from .sgd import do_minibatch_sgd

_KEPT_VALUES = 10**7  # a larger round is read twice, rather than held in memory twice


def initial_learner(config: Config, policy_id: str, policy: PolicyFile) -> LearnerFile:
    rng = generator(config.seed, "critics", policy_id)
    return LearnerFile(policy.spec, initial_state(policy.spec, config.train.initial_alpha, rng))


def learner_setup(train: TrainConfig, policy: PolicyFile, learner: LearnerFile) -> LearnerSetup:
    tensors = {name: x for name, x in learner.tensors.items() if name != "priorities"}
    settings = hyperparameters(train, learner.spec.head)
    return LearnerSetup(learner.spec, policy.weights | tensors, settings, policy.preprocessor())


def hyperparameters(train: TrainConfig, head: ActionHead) -> Hyperparameters:
    entropy = train.target_entropy
    return Hyperparameters(
        target_entropy=head.target_entropy(train.entropy_fraction)
        if entropy == "auto"
        else entropy,
        drop_per_critic=train.top_quantiles_to_drop_per_net,
        tau=train.tau,
        rates=Rates(train.actor_lr, train.critic_lr, train.alpha_lr),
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
            moments = moments and moments.merged(batch["obs"])
            self._new_rows += batch.count
            if self._new_rows * batch["obs"].shape[1] < _KEPT_VALUES:
                fresh[samples.file] = batch
        self.policy = replace(self.policy, moments=moments)
        replay.update(self._run, self._round, fresh)

    def learn(self, replay: Replay, backend: Backend) -> Statistics:
        config, train, place = self._config, self._config.train, (self._round, self._name)
        setup, size = learner_setup(train, self.policy, self.learner_state), train.minibatch_size
        learner = backend.make(setup, replay, size, generator(config.seed, "noise", *place))
        updates = train.updates_per_epoch(self._run.state.rounds[self._round - 1].env_steps)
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
        return statistics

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
