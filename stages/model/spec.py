"""The whole model as plain data: how observations are read, the actor, the critics and the head."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from .heads import ActionHead
from .network import Network
from .ops import Ops
from .plain import Part
from .tensors import Shape, with_prefix

L = TypeVar("L")
Preprocess = Callable[[Any], Any] | None
"""An `ObsPreprocessor`'s forward pass, or None if the encoder reads all of the observation."""


@dataclass(frozen=True)
class ModelSpec(Part):
    features: int
    """The width of what `observe` gives."""
    normalize_obs: bool
    head: ActionHead
    actor: Network
    critics: Network
    quantiles: int
    normalize_returns: bool = False
    """Whether the critics' outputs are in the units of a stored `ValueScale`."""
    obs_clip: float = 10.0
    encoder: Network | None = None
    """It reads the raw observation. The actor and the critics share it; the critics train it."""

    def observe(
        self, ops: Ops, preprocess: Preprocess, tensors: Mapping[str, Any], rows: Any
    ) -> Any:
        """From flat observations to features. `tensors` are the encoder's."""
        if self.encoder is None:
            assert preprocess
            return preprocess(rows)
        encoded = self.encoder.forward(ops, tensors, rows)
        return ops.concat([preprocess(rows), encoded]) if preprocess else encoded

    def encoder_layers(self, kind: type[L]) -> list[L]:
        layers = self.encoder.flattened() if self.encoder else []
        return [layer for layer in layers if isinstance(layer, kind)]

    def policy_shapes(self, observation_size: int) -> dict[str, Shape]:
        """The tensors of a policy file. `observation_size` leaves out any images."""
        shapes = _shapes("actor", self.actor) | _shapes("encoder", self.encoder)
        if self.normalize_obs:
            columns = (observation_size,)
            shapes |= {"obs.count": (1,), "obs.mean": columns, "obs.squares": columns}
        return shapes

    def trained_shapes(self) -> dict[str, Shape]:
        """The tensors that an optimiser changes."""
        actor, critics = _shapes("actor", self.actor, True), _shapes("critics", self.critics, True)
        encoder = _shapes("encoder", self.encoder, True)
        return actor | critics | encoder | {"log_alpha": (self.head.temperatures,)}

    def learner_shapes(self) -> dict[str, Shape]:
        """The tensors of a learner file."""
        trained = self.trained_shapes()
        networks = _shapes("critics", self.critics) | _shapes("targets", self.critics)
        moments = with_prefix("adam.m", trained) | with_prefix("adam.v", trained)
        scale = {"value_scale": (3,)} if self.normalize_returns else {}
        return networks | moments | scale | {"log_alpha": trained["log_alpha"], "updates": (1,)}


def _shapes(prefix: str, network: Network | None, only_trained: bool = False) -> dict[str, Shape]:
    specs = with_prefix(prefix, network.tensors() if network else {})
    return {name: each.shape for name, each in specs.items() if each.trained or not only_trained}
