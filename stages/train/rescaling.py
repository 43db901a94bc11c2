"""Moving a learner into the units that suit its replay, at the start of each round."""

import numpy as np

from ..batches.minibatches import standardized
from ..batches.sample_batch import SampleBatch
from ..config.model import TrainConfig
from ..learner.setup import Statistics
from ..model.layers import Linear
from ..model.value_scale import ValueScale, value_scale
from ..policy.policy_file import LearnerFile

_MAX_GROWTH = 10.0


def rescaled(learner: LearnerFile, rows: SampleBatch, train: TrainConfig) -> LearnerFile:
    """The critics' last layer changes so that their values stay (PopArt, arXiv 1602.07714)."""
    if not learner.spec.normalize_returns:
        return learner
    tensors = dict(learner.tensors)
    returns = rows["n_step_return"]
    returns = standardized(returns) if train.standardize_fields else returns
    old = value_scale(tensors)
    new = ValueScale.fit(returns, rows["n_step_discount"], train.outlier_factor, train.return_steps)
    tensors["value_scale"] = np.array(new, np.float64)
    growth = old.scale / new.scale
    shift = (old.offset - new.offset) / new.scale
    # Untrained values mean nothing, and nor do those of rewards that had no spread yet.
    if tensors["updates"][0] and growth < _MAX_GROWTH:
        last = learner.spec.critics.layers[-1]
        assert isinstance(last, Linear)
        for name in f"critics.{last.name}", f"targets.{last.name}":
            tensors[f"{name}.weight"] = (tensors[f"{name}.weight"] * growth).astype(np.float32)
            tensors[f"{name}.bias"] = (tensors[f"{name}.bias"] * growth + shift).astype(np.float32)
    return LearnerFile(learner.spec, tensors)


def in_reward_units(statistics: Statistics, units: ValueScale) -> Statistics:
    offsets = {"critic_loss": 0.0, "alpha": 0.0, "q": units.offset, "actor_loss": -units.offset}
    return {
        name: float(offsets[name] + units.scale * value) if name in offsets else value
        for name, value in statistics.items()
    }
