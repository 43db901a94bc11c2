"""One policy's way through a round of training."""

import logging
from dataclasses import replace

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config, TrainConfig
from ..config.values import value_at
from ..errors import DivergedError, InputError
from ..model.heads import ActionHead
from ..model.outliers import FEW, absurd_rewards, sane_range
from ..model.value_scale import value_scale
from ..policy.policy_file import LearnerFile, PolicyFile
from ..seeds import generator
from ..store.run import Run
from . import imitation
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
    policy: PolicyFile, learner: LearnerFile, settings: Hyperparameters
) -> LearnerSetup:
    tensors = policy.weights | learner.model_tensors()
    return LearnerSetup(learner.spec, tensors, settings, policy.preprocessor())


def hyperparameters(train: TrainConfig, head: ActionHead, progress: int = 0) -> Hyperparameters:
    """`progress` is where the run stands on its schedules."""
    auto = head.target_entropy(train.entropy_per_action, train.entropy_fraction)
    if train.target_entropy != "auto":
        auto = (
            (train.target_entropy, *auto[1:]) if isinstance(auto, tuple) else train.target_entropy
        )
    rates = train.actor_lr, train.critic_lr, train.alpha_lr
    return Hyperparameters(
        target_entropy=auto,
        drop_per_critic=train.top_quantiles_to_drop_per_net,
        huber_threshold=train.huber_threshold,
        actor_delay=train.actor_delay,
        lowest_critic=train.actor_value == "min",
        boltzmann_weight=train.boltzmann_weight,
        tau=train.tau,
        rates=Rates(*(value_at(rate, progress) for rate in rates)),
        grad_clip=train.grad_clip,
        tf32=train.tf32,
    )


def sgd(
    config: Config,
    learner: TQCLearner,
    replay: Replay,
    updates: int,
    rng: np.random.Generator,
    favoured: int = 0,
) -> Statistics:
    """Draw a train batch for `updates` updates in each epoch, and run the epochs.

    The newest `favoured` rows are drawn more often.
    """
    train, policy = config.train, config.policy
    rows = updates * train.minibatch_size
    if policy.recurrent:
        batch = sample_sequences(replay, rows, policy.max_seq_len, policy.burn_in, rng)
    else:
        batch = replay.rows(imitation.draw_rows(replay.size, favoured, rows, rng))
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
        self._noise = generator(config.seed, "noise", round, name)
        self._draws = generator(config.seed, "replay", round, name)

    def take_in(self, replay: Replay) -> None:
        """Add the round's rows to the replay, and to the observation statistics."""
        moments, fresh = self.policy.moments, {}
        for samples in self._run.state.samples(self._round, self._name):
            batch = load_transitions(self._run, samples.file, self._config.train)
            obs = self._without_outliers(batch, samples.file.path)
            moments = moments and moments.merged(obs)
            self._new_rows += batch.count
            if self._new_rows * obs.shape[1] < _KEPT_VALUES:
                fresh[samples.file] = batch
        self.policy = replace(self.policy, moments=moments)
        replay.update(self._run, self._round, fresh)

    def learn(self, replay: Replay, backend: Backend) -> Statistics:
        config, train, state = self._config, self._config.train, self._run.state
        this_round, before = state.rounds[self._round - 1], self.learner_state.tensors
        self.learner_state = rescaled(self.learner_state, replay, train)
        if train.prioritized:
            self._priorities = carry_over(self._priorities, self._new_rows, replay.size)
        progress = this_round.steps_before if config.rollout.steps else int(before["updates"][0])
        settings = hyperparameters(train, self.policy.spec.head, progress)
        updates, error = train.updates_per_epoch(this_round.env_steps), before.get("cloning_error")

        if imitation.warms_up(config, self._round, this_round.env_steps):
            first, updates = imitation.first_round_updates(config, this_round.env_steps)
            error = self._warm_up(replay, backend, imitation.warm_up(settings, config), first)
        favoured = 0
        if error is not None:
            since = state.steps_through(self._round) - state.steps_through(1)
            share = imitation.imitation_share(train, float(error[0]), since)
            settings, favoured = imitation.held(settings, config, share), min(since, replay.size)
        statistics = self._train(replay, backend, settings, updates, favoured)

        kept = {
            "cloning_error": error,
            "priorities": self._priorities if train.prioritized else None,
        }
        self.learner_state.tensors.update({name: x for name, x in kept.items() if x is not None})
        return in_reward_units(statistics, value_scale(self.learner_state.tensors))

    def _warm_up(
        self, replay: Replay, backend: Backend, settings: Hyperparameters, updates: int
    ) -> np.ndarray:
        """Returns the imitation error of its last tenth."""
        last = max(updates // 10, settings.actor_delay)
        if updates > last:
            self._train(replay, backend, settings, updates - last)
        return np.array([self._train(replay, backend, settings, last)["imitation_error"]])

    def _train(
        self,
        replay: Replay,
        backend: Backend,
        settings: Hyperparameters,
        updates: int,
        favoured: int = 0,
    ) -> Statistics:
        size, rng = self._config.train.minibatch_size, self._draws
        setup = learner_setup(self.policy, self.learner_state, settings)
        learner = backend.make(setup, replay, size, self._noise)
        if self._config.train.prioritized:
            assert self._priorities is not None
            rows = replay.rows()
            statistics = prioritized_sgd(rows, self._priorities, learner, updates, size, rng)
        else:
            statistics = sgd(self._config, learner, replay, updates, rng, favoured)

        tensors = learner.tensors()
        self._require_finite(statistics | tensors)
        self.updates += int(tensors["updates"][0] - setup.tensors["updates"][0])
        self.policy = replace(self.policy, weights={k: tensors.pop(k) for k in self.policy.weights})
        self.learner_state = LearnerFile(setup.spec, tensors)
        return statistics

    def _without_outliers(self, batch: SampleBatch, path: str) -> np.ndarray:
        """The observations, with outliers moved to the edge of the others. It reports them."""
        train, obs, returns = self._config.train, batch["obs"], batch["n_step_return"]
        if (factor := train.outlier_factor) is None:
            return obs
        sane = obs.clip(*sane_range(obs, factor))
        absurd = absurd_rewards(returns, batch["n_step_discount"] == 0, factor, FEW * train.n_step)
        for name, wrong in ("obs", sane != obs), ("n_step_return", absurd):
            for row, *index in np.argwhere(wrong)[:1].tolist():
                logger.warning(
                    "%s is %.6g in row %d of %s, far from all other rows. It is taken for a broken "
                    "reading; see train.outlier_factor.",
                    f"{name}{index or ''}",
                    batch[name][row, *index],
                    row,
                    f"{self._run.url}/{path}",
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
        if before is None and run.state.start and self._name in run.state.start.learners:
            return LearnerFile.from_bytes(
                run.load(run.state.start.learners[self._name]), self.policy
            )
        if before is None:
            return initial_learner(self._config, self._name, self.policy)
        if earlier not in run.state.learners:
            raise InputError(
                f"round {self._round} trains from the learner of round {earlier}, which was "
                "pruned. A higher train.keep_learners keeps more of them."
            )
        return LearnerFile.from_bytes(run.load(before.checkpoint[self._name].learner), self.policy)
