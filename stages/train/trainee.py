"""One policy's way through a round of training."""

import dataclasses

import numpy as np

from ..config.model import Config
from ..errors import DivergedError, InputError
from ..policy.policy_file import PolicyFile
from ..policy.weights import Tensors
from ..seeds import generator
from ..store.checkpoints import unpack
from ..store.run import Run
from .choice import Choice, Learners
from .learner import Statistics, TQCLearner, initial_state
from .prioritized import carry_over, prioritized_sgd
from .replay import Replay, load_transitions
from .sequences import sample_sequences
from .sgd import do_minibatch_sgd

_KEPT_VALUES = 10**7  # a larger round is read twice, rather than held in memory twice


def first_state(config: Config, policy_id: str, policy: PolicyFile) -> Tensors:
    settings, rng = config.train, generator(config.seed, "critics", policy_id)
    sizes = settings.critic_hidden, settings.n_critics, settings.n_quantiles
    return initial_state(policy.weights, *sizes, settings.initial_alpha, rng, policy.spaces.choices)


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
    options = train.num_sgd_iter, train.minibatch_size, train.standardize_fields
    return do_minibatch_sgd(batch, {"default": learner}, *options, rng=rng)["default"]


class Trainee:
    """`policy` and `rest` are what the round's two files hold. A frozen one keeps the last's."""

    def __init__(self, run: Run, round: int, config: Config, name: str, policy: PolicyFile) -> None:
        self._run, self._round, self._config, self._name = run, round, config, name
        self.policy, self.updates, self._new_rows = policy, 0, 0
        state = self._earlier_state()
        self._priorities = state.pop("priorities", None)
        self.rest = {key: x for key, x in state.items() if key not in policy.weights}

    def take_in(self, replay: Replay) -> None:
        """Add the round's rows to the replay, and to the observation statistics."""
        moments, fresh = self.policy.moments, {}
        for samples in self._run.state.samples(self._round, self._name):
            batch = load_transitions(self._run, samples.file, self._config.train)
            moments = moments and moments.merged(batch["obs"])
            self._new_rows += batch.count
            if self._new_rows * batch["obs"].shape[1] < _KEPT_VALUES:
                fresh[samples.file] = batch
        self.policy = dataclasses.replace(self.policy, moments=moments)
        replay.update(self._run, self._round, fresh)

    def learn(self, replay: Replay, learners: Learners, choice: Choice) -> Statistics:
        config, train, place = self._config, self._config.train, (self._round, self._name)
        state, noise = self.policy.weights | self.rest, generator(config.seed, "noise", *place)
        learner = learners.make(choice, train, self.policy, state, replay, noise)
        updates = train.updates_per_epoch(self._run.state.rounds[self._round - 1].env_steps)
        rng, extra = generator(config.seed, "replay", *place), {}
        if train.prioritized:
            extra["priorities"] = weights = carry_over(
                self._priorities, self._new_rows, replay.size
            )
            statistics = prioritized_sgd(
                replay.rows(), weights, learner, updates, train.minibatch_size, rng
            )
        else:
            statistics = sgd(config, learner, replay, updates, rng)

        tensors = learner.tensors()
        for name, value in (statistics | tensors).items():
            if not np.isfinite(value).all():
                raise DivergedError(
                    f"training diverged in round {self._round}: {name} of policy {self._name} is "
                    "not finite. Nothing of it was committed. Check the scale of rewards and "
                    "observations, or lower the rates: "
                    f"{self._run.rerun_command('train', self._round)} --set train.critic_lr=…"
                )
        self.updates = int(tensors["updates"][0] - state["updates"][0])
        weights = {key: tensors.pop(key) for key in self.policy.weights}
        self.policy, self.rest = dataclasses.replace(self.policy, weights=weights), tensors | extra
        return statistics

    def _earlier_state(self) -> Tensors:
        run, earlier = self._run, self._round - 1
        before = run.state.trained(earlier)
        if before is None:
            return first_state(self._config, self._name, self.policy)
        if earlier not in run.state.learners:
            raise InputError(
                f"round {self._round} trains from the learner of round {earlier}, which was "
                "pruned. A higher train.keep_learners keeps more of them."
            )
        return unpack(run.load(before.checkpoint[self._name].learner))[0]
