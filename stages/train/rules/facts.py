"""All that a rule may read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...config.model import Config
from ...model.heads import ActionHead
from ...model.outliers import sane_range
from ...model.tensors import Tensors
from ...plan.exogenous import evaluate_polynomial, fit_polynomial
from ...plan.shaping import Transitions, shaping
from ...plan.surveyed import surveyed
from ...store.plan import Plan, Polynomial, Survey
from ...store.results import Results

_MOST_FITTED = 20_000  # rows
_UNSUITED = 2  # times the rewards' deviation
_LEAST_ERROR, _NEGLIGIBLE = 1e-3, 1e-3


@dataclass(frozen=True)
class Facts:
    config: Config
    """As it is stored, so a key may be `auto`."""
    round: int
    survey: Survey

    last: Plan
    """Of the round before."""
    head: ActionHead
    learner: Tensors
    """As the round before left it."""
    rows: SampleBatch
    """The replay, oldest first, without rows that have faded. The rewards are not charged."""
    metrics: dict[str, np.ndarray]
    """Each row's value of the metrics that limits are on, and its episode's seed."""
    faded: bool
    """Whether the replay has older rows, of an earlier simulator."""
    trial: Results | None
    """How the policy that collected the round's rows plays without noise."""
    at_random: bool
    """Whether the round acted at random."""
    updates: int
    """That the round will make in each epoch."""
    later_steps: int
    """The environment steps since round 1."""

    @cached_property
    def steps(self) -> Transitions:
        """Only for observations without images."""
        obs = self.rows["obs"]
        ends_here = self.rows["n_step_offset"] == 0
        new_obs = np.where(ends_here[:, None], self.rows["n_step_obs"], np.roll(obs, -1, axis=0))
        return Transitions(obs, new_obs, ends_here & (self.rows["n_step_discount"] == 0))

    @cached_property
    def shaping(self) -> np.ndarray:
        """What is added to each reward. It is 0 if the survey's potential suits them no more."""
        rewards = self._sane(self.rows["rewards"])
        if self.survey.potential:
            gamma = surveyed(self.config, self.survey).train.discount
            added = shaping(self.survey.potential, gamma, self.steps)
            if (rewards + added).std() < _UNSUITED * rewards.std():
                return added
        return np.zeros(self.rows.count)

    @cached_property
    def exogenous_reward(self) -> Polynomial | None:
        if not self.survey.exogenous:
            return None
        some = slice(None, None, self.rows.count // _MOST_FITTED + 1)
        rewards = self._sane(self.rows["rewards"]) + self.shaping
        return fit_polynomial(self.steps.obs[some], rewards[some], self.survey.exogenous)

    @cached_property
    def rewards(self) -> np.ndarray:
        """Without outliers, and without what no action changes."""
        rewards = self._sane(self.rows["rewards"])
        if self.exogenous_reward:
            return rewards - evaluate_polynomial(self.exogenous_reward, self.steps.obs)
        return rewards

    @cached_property
    def imitation(self) -> float:
        """Behaviour cloning's share of the loss: see `train/cloning.py`."""
        if "cloning_error" not in self.learner:
            return 0.0
        train = self.config.train
        error = float(self.learner["cloning_error"][0])
        fading = 0.5 ** (self.later_steps / train.imitation_half_life)
        weight = fading * train.imitation / max(error, _LEAST_ERROR)
        return weight / (1 + weight) if weight > _NEGLIGIBLE else 0.0

    def _sane(self, rewards: np.ndarray) -> np.ndarray:
        return rewards.clip(*sane_range(rewards, self.config.train.outlier_factor or 1000))
