"""The baseline's actions in a residual policy's rows."""

import numpy as np

from .sample_batch import SampleBatch

BASE_COLUMNS = ("base_action", "new_base_action")


def append_base_actions(rows: SampleBatch) -> None:
    """Make the observations what the policy saw. Other policies' rows stay as they are."""
    for obs, base in zip(("obs", "new_obs"), BASE_COLUMNS, strict=True):
        if base in rows:
            rows[obs] = np.hstack([rows[obs], rows[base]])
