"""From a finished episode to the rows that each policy stores."""

from collections.abc import Iterator

import numpy as np

from ..batches.returns import add_discounted_returns, add_n_step_returns
from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..envs.episode import Episode


def postprocess(episode: Episode, config: Config, source: str) -> Iterator[tuple[str, SampleBatch]]:
    """Each agent's policy id and rows."""
    for agent in episode.get_agents():
        batch = episode.trajectory(agent)
        batch["source"] = np.full(batch.count, source, object)
        batch["train_rewards"] = batch["rewards"].copy()
        add_n_step_returns(batch, config.train.gamma, config.train.n_step)
        add_discounted_returns(batch, config.train.gamma)
        yield episode.policy_for(agent), batch
