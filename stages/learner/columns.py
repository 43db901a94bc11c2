"""The columns that the learner reads. Files, the replay and every backend follow this table."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    name: str
    """In the replay, and in a minibatch."""
    source: str
    """In the sample files."""
    over_n_steps: Literal["first", "last", "sum"] = "first"
    """Which of a transition's steps it comes from. A sum is discounted."""
    kind: Literal["number", "return", "obs", "action", "mask", "count", "frames"] = "number"

    @property
    def is_precise(self) -> bool:
        """It may lie far from zero, so it is rounded to float32 only once it is normalised."""
        return self.kind in ("obs", "return")


COLUMNS = (
    Column("obs", "obs", kind="obs"),
    Column("policy_actions", "policy_actions", kind="action"),
    Column("action_mask", "action_mask", kind="mask"),
    # The critics' target is n_step_return + n_step_discount · V(n_step_obs).
    Column("n_step_return", "train_rewards", "sum", kind="return"),
    Column("n_step_discount", "n_step_discount", kind="return"),
    Column("n_step_obs", "new_obs", "last", kind="obs"),
    Column("n_step_action_mask", "new_action_mask", "last", kind="mask"),
)
REPLAY_ONLY = (
    Column("rewards", "train_rewards", kind="return"),
    Column("t", "t", kind="count"),
    Column("n_step_offset", "n_step_offset", kind="count"),
    Column("obs_frames", "obs_frames", kind="frames"),
    Column("n_step_obs_frames", "new_obs_frames", "last", kind="frames"),
)
"""No update reads these. Most of them serve to put sequences and images together."""
