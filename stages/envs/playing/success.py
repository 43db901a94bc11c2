"""Whether an episode succeeded, where the simulator reports it."""

from ...config.model import Config
from ...errors import InputError
from .episode import Episode


def succeeded(episode: Episode, config: Config) -> bool | None:
    """Whether every agent that reports on it did, in its last info."""
    infos = [episode.last_info_for(agent) or {} for agent in episode.get_agents()]
    flags = [bool(info[key]) for info in infos for key in ("is_success", "success") if key in info]
    settings = config.evaluate
    if not flags and "success_rate" in (settings.metric, *settings.limits):
        key = "metric is" if settings.metric == "success_rate" else "limits has"
        raise InputError(
            f"evaluate.{key} success_rate, but the last info of {config.env.id} has neither "
            "is_success nor success."
        )
    return all(flags) if flags else None
