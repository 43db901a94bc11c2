"""The user's reward function, for logs that have no rewards."""

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..envs.adapters.time_step import number
from ..errors import SimulatorOutputError
from ..spaces.definitions import Spaces
from ..user_code import describe, find
from .source import Source


def computed_rewards(
    reference: str, rows: SampleBatch, spaces: Spaces, source: Source
) -> np.ndarray:
    """The function gets each observation, action and next observation as the simulator has them."""
    function = find(reference, "--reward")
    rewards = np.zeros(rows.count)
    obs = rows["obs"]
    new_obs = rows["new_obs"]
    actions = rows["actions"].reshape(rows.count, -1)
    for i, row in enumerate(rows["row"].tolist()):
        before, later = (spaces.observation.unflatten(x[i]) for x in (obs, new_obs))
        try:
            reward = function(before, spaces.action.unflatten(actions[i]), later)
            rewards[i] = number(reward, "rewards")
        except Exception as error:
            cause = error if isinstance(error, SimulatorOutputError) else describe(error)
            problem = f"--reward {reference}(obs, action, new_obs) failed: {cause}"
            raise source.fault(row, "", 0, problem) from error
    return rewards
