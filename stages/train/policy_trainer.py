"""One policy's way through a round of training."""

import logging
from dataclasses import replace

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..errors import DivergedError, InputError
from ..learner.backends.catalog import Backend
from ..learner.setup import Statistics
from ..model.outliers import FEW, absurd_rewards, sane_range
from ..policy.policy_file import LearnerFile, PolicyFile
from ..policy.trained_range import widened, with_recurring
from ..seeds import generator
from ..store.run import Run
from .replay import Replay
from .settings import hyperparameters, initial_learner
from .steps import STEPS
from .training import Progress, Training

_RECENT_ROWS = 20_000
_KEPT_VALUES = 10**7  # a larger round is read twice, rather than held in memory twice

logger = logging.getLogger("tqcflow")


class PolicyTrainer:
    """`policy` and `learner_state` become the round's two files.

    A frozen policy does not `learn`, and so keeps the previous round's tensors.
    """

    def __init__(self, run: Run, round: int, config: Config, name: str, policy: PolicyFile) -> None:
        self._run, self._round, self._config, self._name = run, round, config, name
        self.policy, self.updates, self._new_rows = policy, 0, 0
        self.learner_state = self._earlier_state()
        before = run.state.trained(round - 1)
        self.prices = before.prices.get(name, []) if before else []

    def take_in(self, replay: Replay) -> None:
        """Add the round's rows to the replay, and to the observation statistics."""
        moments, fresh, has_range = self.policy.moments, {}, self.policy.obs_range is not None
        padding = self._run.state.rounds[self._round - 1].shards[0].padding
        for samples in self._run.state.samples(self._round, self._name):
            batch = replay.load(self._run, samples.file)
            obs = self._without_outliers(batch, samples.file.path)
            moments = moments and moments.merged(obs)
            self.policy = replace(
                self.policy, obs_range=widened(self.policy, obs, batch["t"], padding)
            )
            self._new_rows += batch.count
            if self._new_rows * obs.shape[1] < _KEPT_VALUES:
                fresh[samples.file] = batch
        self.policy = replace(self.policy, moments=moments)
        replay.update(self._run, self._round, fresh)
        if not has_range and replay.size > self._new_rows:  # earlier rounds were of format 2
            rows = replay.numbers(np.arange(replay.size))
            self.policy = replace(self.policy, obs_range=widened(self.policy, *rows, padding))
        newest = replay.numbers(np.arange(max(replay.size - _RECENT_ROWS, 0), replay.size))
        self.policy = replace(self.policy, obs_range=with_recurring(self.policy, *newest, padding))

    def learn(self, replay: Replay, backend: Backend) -> Statistics:
        config, state, number = self._config, self._run.state, self._round
        this_round, done = state.rounds[number - 1], int(self.learner_state.tensors["updates"][0])
        scheduled_at = this_round.steps_before if config.rollout.steps else done
        later_steps = state.steps_through(number) - state.steps_through(1)
        fresh = None
        if this_round.stale_rows and this_round.rows:  # this policy's share, with relabelled rows
            since = state.rows_through(number) - this_round.stale_rows
            fresh = since * self._new_rows // this_round.rows
        training = Training(
            config=config,
            progress=Progress(number, this_round.env_steps, later_steps, self._new_rows, fresh),
            replay=replay,
            backend=backend,
            policy=self.policy,
            learner=self.learner_state,
            settings=hyperparameters(config.train, self.policy.spec.head, scheduled_at),
            updates=config.train.updates_per_epoch(this_round.env_steps),
            noise=generator(config.seed, "noise", number, self._name),
            draws=generator(config.seed, "replay", number, self._name),
            trial=this_round.shards[0].trial,
            prices=self.prices,
        )
        for prepare in STEPS:
            prepare(training)
        statistics = training.learn(training.settings, training.updates)

        self.policy, self.learner_state = training.policy, training.learner
        self.prices = training.prices
        self._require_finite(statistics | self.policy.weights | self.learner_state.tensors)
        self.updates = int(self.learner_state.tensors["updates"][0]) - done
        for report in training.reports:
            statistics = report(statistics)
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
