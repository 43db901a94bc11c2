"""Moving a learner into the units that suit its replay, at the start of each round."""

from functools import partial

import numpy as np

from ...batches.minibatches import standardized
from ...learner.setup import Statistics
from ...model.layers import Linear
from ...model.value_scale import ValueScale, value_scale
from ..training import Training

_MAX_GROWTH = 10.0


def prepare(training: Training) -> None:
    """The critics' last layer changes so that their values stay (PopArt, arXiv 1602.07714)."""
    learner, train, rows = training.learner, training.config.train, training.replay.rows()
    if not learner.spec.normalize_returns:
        return
    tensors, returns = learner.tensors, rows["n_step_return"]
    returns = standardized(returns) if train.standardize_fields else returns
    old = value_scale(tensors)
    new = ValueScale.fit(returns, rows["n_step_discount"], train.outlier_factor, train.n_step)
    tensors["value_scale"] = np.array(new, np.float64)
    training.reports.append(partial(in_reward_units, units=new))
    growth, shift = old.scale / new.scale, (old.offset - new.offset) / new.scale
    # Untrained values mean nothing, and nor do those of rewards that had no spread yet.
    if tensors["updates"][0] and growth < _MAX_GROWTH:
        last = learner.spec.critics.layers[-1]
        assert isinstance(last, Linear)
        for name in f"critics.{last.name}", f"targets.{last.name}":
            tensors[f"{name}.weight"] = (tensors[f"{name}.weight"] * growth).astype(np.float32)
            tensors[f"{name}.bias"] = (tensors[f"{name}.bias"] * growth + shift).astype(np.float32)


def in_reward_units(statistics: Statistics, units: ValueScale) -> Statistics:
    offsets = {"critic_loss": 0.0, "alpha": 0.0, "q": units.offset, "actor_loss": -units.offset}
    return {
        name: float(offsets[name] + units.scale * value) if name in offsets else value
        for name, value in statistics.items()
    }
