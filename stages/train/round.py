"""One policy's way through a round: take in the rows, make the plan, and learn by it."""

import logging
import math
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config, TrainConfig
from ..errors import DivergedError
from ..learner.backends.catalog import Backend
from ..learner.setup import Hyperparameters, Statistics
from ..model.outliers import FEW, absurd_rewards, sane_range
from ..model.value_scale import value_scale
from ..plan.charges import charges_of
from ..policy.policy_file import LearnerFile, PolicyFile
from ..policy.trained_range import widened, with_recurring
from ..seeds import generator
from ..store.plan import Plan
from ..store.run import Run
from ..user_code import users_fault
from .cloning import first_round_updates, for_warm_up, with_cloning
from .prioritized import carry_over
from .replay import Replay
from .rescaling import in_reward_units, rescaled
from .row_weights import row_weights
from .rules import make_plan
from .rules.facts import Facts
from .sampling import Sampler
from .settings import hyperparameters, learner_setup

_KEPT_VALUES = 10**7  # a larger round is read twice, rather than held in memory twice
_RECENT_ROWS = 20_000
_FEWEST_FRESH = 2000  # rows. Stale ones make up the number, against overfitting.

logger = logging.getLogger("tqcflow")


@dataclass(frozen=True)
class Agent:
    """A round's two files."""

    policy: PolicyFile
    learner: LearnerFile

    @property
    def updates(self) -> int:
        return int(self.learner.tensors["updates"][0])

    def with_tensors(self, tensors: dict[str, np.ndarray]) -> "Agent":
        """A tensor without a dot in its name may be new."""
        weights = {name: tensors.get(name, x) for name, x in self.policy.weights.items()}
        others = {name: x for name, x in tensors.items() if name not in weights}
        learner = LearnerFile(self.learner.spec, self.learner.tensors | others)
        return Agent(replace(self.policy, weights=weights), learner)


@dataclass(frozen=True)
class RoundTrainer:
    run: Run
    number: int
    config: Config
    """As it is stored, so a key may be `auto`."""
    policy_id: str
    replay: Replay
    backend: Backend

    def take_in(self, policy: PolicyFile) -> PolicyFile:
        """Add the round's rows to the replay, and to the policy's statistics."""
        run, replay, fresh, rows = self.run, self.replay, {}, 0
        padding = run.state.rounds[self.number - 1].shards[0].padding
        had_range = policy.obs_range is not None
        for samples in run.state.samples(self.number, self.policy_id):
            batch = replay.load(run, samples.file)
            obs = _without_outliers(
                batch, policy, self.config.train, f"{run.url}/{samples.file.path}"
            )
            moments = policy.moments and policy.moments.merged(obs)
            obs_range = widened(policy, obs, batch["t"], padding)
            policy = replace(policy, moments=moments, obs_range=obs_range)
            rows += batch.count
            if rows * obs.shape[1] < _KEPT_VALUES:
                fresh[samples.file] = batch
        replay.update(run, self.number, fresh)
        if not had_range and replay.size > rows:  # earlier rounds were of format 2
            everything = replay.numbers(np.arange(replay.size))
            policy = replace(policy, obs_range=widened(policy, *everything, padding))
        newest = replay.numbers(np.arange(max(replay.size - _RECENT_ROWS, 0), replay.size))
        return replace(policy, obs_range=with_recurring(policy, *newest, padding))

    def train(self, agent: Agent) -> tuple[Agent, Plan, Statistics]:
        config = self.config
        this_round = self.run.state.rounds[self.number - 1]
        progress = this_round.steps_before if config.rollout.steps else agent.updates
        updates = config.train.updates_per_epoch(this_round.env_steps)
        noise = generator(config.seed, "noise", self.number, self.policy_id)

        facts = self._facts(agent, updates)
        plan = make_plan(facts)
        planned = config.with_settings(plan.settings)
        sampler = self._sampler(planned, plan, facts, agent)
        # The rows are a view of the replay, so they now have the charged returns.
        agent = Agent(agent.policy, rescaled(agent.learner, facts.rows, planned.train))
        settings = hyperparameters(planned.train, facts.head, progress)

        # A first round that collects nothing starts from logs, whether or not it says so.
        if self.number == 1 and (config.start_from or not this_round.env_steps):
            first, updates = first_round_updates(config, this_round.env_steps)
            agent = self._warm_up(agent, for_warm_up(settings, config), sampler, noise, first)
            error = {"cloning_error": agent.learner.tensors["cloning_error"]}
            plan = make_plan(replace(facts, learner=facts.learner | error))
            settings = hyperparameters(
                config.with_settings(plan.settings).train, facts.head, progress
            )

        settings = with_cloning(settings, plan.imitation)
        agent, statistics = self._learn(agent, settings, sampler, noise, updates)
        agent = _with_priorities(agent, sampler.priorities)
        self._require_finite(statistics | agent.policy.weights | agent.learner.tensors)
        return agent, plan, in_reward_units(statistics, value_scale(agent.learner.tensors))

    def _facts(self, agent: Agent, updates: int) -> Facts:
        state, size = self.run.state, self.replay.size
        this_round = state.rounds[self.number - 1]
        before = state.trained(self.number - 1)
        first = 0
        if self.config.env.on_change == "fade_replay" and this_round.stale_rows and this_round.rows:
            # This policy's share of the rows since the change, with the relabelled ones.
            since = state.rows_through(self.number) - this_round.stale_rows
            fresh = since * self._new_rows() // this_round.rows
            first = max(size - max(fresh, _FEWEST_FRESH), 0) if fresh else 0
        indices = np.arange(first, size)
        return Facts(
            config=self.config,
            round=self.number,
            survey=state.survey_for(self.number),
            last=before.plan_of(self.policy_id) if before else Plan(),
            head=agent.policy.spec.head,
            learner=agent.learner.tensors,
            rows=self.replay.rows(indices),
            metrics=self.replay.metrics(indices),
            faded=first > 0,
            trial=this_round.shards[0].trial,
            at_random=any(shard.random for shard in this_round.shards),
            updates=updates,
            later_steps=state.steps_through(self.number) - state.steps_through(1),
        )

    def _sampler(self, config: Config, plan: Plan, facts: Facts, agent: Agent) -> Sampler:
        """It also charges the replay's returns."""
        rows, replay = facts.rows, self.replay
        indices = np.arange(replay.size - rows.count, replay.size)
        charges = charges_of(plan, rows, lambda: facts.steps, facts.metrics.__getitem__)
        replay.charge(indices, charges.amounts)
        priorities = None
        if config.train.prioritized:
            priorities = carry_over(
                agent.learner.tensors.get("priorities"), self._new_rows(), rows.count
            )
        rng = generator(config.seed, "replay", self.number, self.policy_id)
        return Sampler(config, replay, rng, indices[0], row_weights(plan, charges), priorities)

    def _warm_up(
        self,
        agent: Agent,
        settings: Hyperparameters,
        sampler: Sampler,
        noise: np.random.Generator,
        updates: int,
    ) -> Agent:
        """It keeps the cloning error of its last tenth."""
        last = max(updates // 10, settings.actor_delay)
        if updates > last:
            agent, _ = self._learn(agent, settings, sampler, noise, updates - last)
        agent, statistics = self._learn(agent, settings, sampler, noise, last)
        error = statistics.get("imitation_error", math.nan)
        return agent.with_tensors({"cloning_error": np.array([error])})

    def _learn(
        self,
        agent: Agent,
        settings: Hyperparameters,
        sampler: Sampler,
        noise: np.random.Generator,
        updates: int,
    ) -> tuple[Agent, Statistics]:
        train = self.config.train
        setup = learner_setup(agent.policy, agent.learner, settings)
        learner = self.backend.make(setup, self.replay, train.minibatch_size, noise)
        with users_fault("one of train.terms") if train.terms else nullcontext():
            statistics = sampler.learn(learner, updates)
        return agent.with_tensors(learner.tensors()), statistics

    def _new_rows(self) -> int:
        return sum(each.rows for each in self.run.state.samples(self.number, self.policy_id))

    def _require_finite(self, values: dict[str, np.ndarray | float]) -> None:
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise DivergedError(
                    f"training diverged in round {self.number}: {name} of policy "
                    f"{self.policy_id} is not finite. Nothing of it was committed. Check the scale "
                    "of rewards and observations, or lower the rates: "
                    f"{self.run.rerun_command('train', self.number)} --set train.critic_lr=…"
                )


def _with_priorities(agent: Agent, priorities: np.ndarray | None) -> Agent:
    tensors = {name: x for name, x in agent.learner.tensors.items() if name != "priorities"}
    if priorities is not None:
        tensors["priorities"] = priorities
    return Agent(agent.policy, LearnerFile(agent.learner.spec, tensors))


def _without_outliers(
    batch: SampleBatch, policy: PolicyFile, train: TrainConfig, path: str
) -> np.ndarray:
    """The observations, with outliers moved to the edge of the others. It reports them."""
    obs, returns = batch["obs"], batch["n_step_return"]
    if (factor := train.outlier_factor) is None:
        return obs
    sane = obs.clip(*sane_range(obs, factor))
    observed = policy.spaces.observation.without_images.size
    few = FEW * (int(batch["n_step_offset"].max()) + 1)
    absurd = absurd_rewards(returns, batch["n_step_discount"] == 0, factor, few)
    for name, wrong in ("obs", (sane != obs)[:, :observed]), ("n_step_return", absurd):
        for row, *index in np.argwhere(wrong)[:1].tolist():
            logger.warning(
                "%s is %.6g in row %d of %s, far from all other rows. It is taken for a broken "
                "reading; see train.outlier_factor.",
                f"{name}{index or ''}",
                batch[name][row, *index],
                row,
                path,
            )
    return sane
