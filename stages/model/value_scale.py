"""The units that the critics learn in, so that the rewards' scale and offset do not matter.

The critics output (Q − offset) / scale. Put that into Q = R + discount · Q′, and their reward is
(R − offset · (1 − discount)) / scale. A termination has a discount of 0, and so is charged the
whole offset. Unlike a plain shift of the rewards, this leaves every task's meaning as it is.
"""

from typing import Any, NamedTuple

import numpy as np

from .outliers import FEW, absurd_rewards, sane_range

_MOSTLY = 0.9  # of the rows
_ROUNDING = 1e-12  # of a reward: a spread below this share is no signal


class ValueScale(NamedTuple):
    offset: Any = 0.0
    scale: Any = 1.0
    limit: Any = np.inf
    """No reward in the replay is larger in these units, except absurd ones, which are cut to it."""

    @classmethod
    def fit(
        cls, returns: np.ndarray, discounts: np.ndarray, outlier_factor: float | None, n_step: int
    ) -> "ValueScale":
        """The offset is the one value that suits all rows best, and the scale is its error's.

        Each row's error is taken to add up over the horizon, like the steps of a random walk.
        A rare large reward sets neither, and reaches the critics whole.
        """
        real = usual = np.ones(len(returns), bool)
        if outlier_factor:
            real = ~absurd_rewards(returns, discounts == 0, outlier_factor, FEW * n_step)
            low, high = sane_range(returns, outlier_factor, FEW * n_step)
            if (discounts > 0).mean() > _MOSTLY:
                # However many crashes there are, they must not drown out the rewards between them.
                least, most = sane_range(returns[discounts > 0], outlier_factor, FEW * n_step)
                low = max(low, least - outlier_factor * (most - least)) if most > least else low
            usual = real & (returns >= low) & (returns <= high)

        every_row = returns[real]
        every_ending = 1 - discounts[real]
        returns = returns[usual]
        ending = 1 - discounts[usual]
        horizon = 1 / max(ending.mean(), 1 / len(returns) / 100)  # γ may be 1
        offset = returns.mean() * horizon if ending.any() else 0.0
        errors = returns - offset * ending
        size = np.abs(returns).max()
        spread = errors.std() if errors.std() > _ROUNDING * size else size or 1.0
        scale = spread * np.sqrt(horizon)
        return cls(offset, scale, max(np.abs(every_row - offset * every_ending).max() / scale, 1.0))

    def rewards(self, returns: Any, discounts: Any) -> Any:
        """n-step returns in the critics' units, in numpy or torch."""
        scaled = (returns - self.offset * (1 - discounts)) / self.scale
        return scaled.clip(-self.limit, self.limit)

    def values(self, outputs: Any) -> Any:
        """The critics' outputs in the rewards' units."""
        return self.offset + self.scale * outputs


def value_scale(tensors: Any) -> ValueScale:
    """The one in a learner's numpy or torch tensors. Without one, nothing is scaled."""
    return ValueScale(*tensors["value_scale"]) if "value_scale" in tensors else ValueScale()
