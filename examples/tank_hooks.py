"""A callback, a post-processor and an action connector for the tank."""

from collections.abc import Mapping

import numpy as np

from tqcflow.stages import Callbacks, Episode, SampleBatch, register_lambda_action_connector

# The pump has twenty settings. The policy learns with them, and is saved with them.
register_lambda_action_connector(
    "Notches", lambda actions, states, fetches: (np.round(actions * 20) / 20, states, fetches)
)


class Gauges(Callbacks):
    def on_episode_step(self, episode: Episode) -> None:
        episode.hist_data["inflow"].append(episode.last_action_for("agent")[0])

    def on_episode_end(self, episode: Episode) -> None:
        level, wanted = episode.last_observation_for("agent")
        episode.custom_metrics["final_error"] = abs(level - wanted)


def punish_overflow(
    batch: SampleBatch, others: Mapping[str, SampleBatch], episode: Episode, above: float
) -> None:
    batch["train_rewards"] = batch["train_rewards"] - (batch["new_obs"][:, 0] > above)
