"""The user's callbacks and post-processors."""

from collections.abc import Mapping
from typing import Any, Protocol

from ...batches.sample_batch import SampleBatch
from ...config.model import RolloutConfig
from ...config.plugins import make_plugin
from ...errors import InputError
from ...user_code import users_fault
from .episode import Episode, place_of


class Callbacks(Protocol):
    """For `rollout.callbacks`. A class needs only the methods that it uses."""

    def on_episode_start(self, episode: Episode) -> None:
        """After the reset."""

    def on_episode_step(self, episode: Episode) -> None:
        """After each step of the environment."""

    def on_episode_end(self, episode: Episode) -> None:
        """After the last step, and before post-processing."""

    def on_postprocess_trajectory(
        self, episode: Episode, agent: str, batch: SampleBatch, others: Mapping[str, SampleBatch]
    ) -> None:
        """After the post-processors. It may change `batch` as they may."""


class PostProcessor(Protocol):
    """For `rollout.postprocessors`."""

    def __call__(
        self, batch: SampleBatch, others: Mapping[str, SampleBatch], episode: Episode
    ) -> SampleBatch | None:
        """Set one agent's `train_rewards`, or add columns, in `batch` or in a batch to return.

        `others` holds the other agents' trajectories, unchanged.
        """
        ...


_EVENTS = [name for name in vars(Callbacks) if name.startswith("on_")]


class Hooks:
    """The user's objects are made anew for each shard, so no state passes between shards."""

    def __init__(self, settings: RolloutConfig) -> None:
        self.postprocessors = [
            (p.id, make_plugin(p, "rollout.postprocessors")) for p in settings.postprocessors
        ]
        self._listeners: dict[str, list[tuple[str, Any]]] = {event: [] for event in _EVENTS}
        for plugin in settings.callbacks:
            made = make_plugin(plugin, "rollout.callbacks")
            methods = [name for name in dir(made) if name.startswith("on_")]
            if not methods or set(methods) - set(_EVENTS):
                raise InputError(
                    f"rollout.callbacks: {plugin.id} has {', '.join(methods) or 'no callbacks'}. "
                    f"It must be a class whose on_… methods are among {', '.join(_EVENTS)}."
                )
            for event in methods:
                self._listeners[event].append((f"{plugin.id}.{event}", getattr(made, event)))

    def notify(self, event: str, episode: Episode, *arguments: Any) -> None:
        for name, listener in self._listeners[event]:
            with users_fault(name, place_of(episode)):
                listener(episode, *arguments)
