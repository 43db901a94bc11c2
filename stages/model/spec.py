"""The whole model as plain data: how observations are read, the actor, the critics and the head."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from .heads import ActionHead
from .network import Network
from .ops import Ops
from .plain import Part
from .tensors import Shape, with_prefix

if TYPE_CHECKING:  # an update runs without pydantic
    from ..spaces.definitions import Spaces

L = TypeVar("L")
Preprocess = Callable[[Any], Any] | None
"""An `ObsPreprocessor`'s forward pass, or None if the encoder reads all of the observation."""


@dataclass(frozen=True)
class NamedNetwork:
    name: str
    """The prefix of its tensors."""
    network: Network
    optimizer: str
    acts: bool = False
    """Whether acting needs it, so that the policy file has it. The learner file has the others."""
    average: str | None = None
    """The name of a copy that follows its weights slowly."""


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
    residual: float | None = None
    """The share of the action's range that the policy may add to a base action, which it sees."""
    last_action: bool = False
    """Whether the policy sees its last action, which is then the end of its state."""
    max_change: tuple[float, ...] | None = None
    """How far each continuous action may lie from the last one."""

    history: int = 0
    """How many past actions the policy sees, together with the observation's last change."""

    bounds: bool = False
    """Whether each observation comes with bounds on the action, which the policy sees last."""

    def seen(self, spaces: "Spaces") -> "Spaces":
        return spaces.seen(bool(self.residual), self.last_action, self.history, self.bounds)

    @property
    def networks(self) -> list[NamedNetwork]:
        """Shapes, initial values, files, optimisers and averaged copies all follow from these."""
        networks = [
            NamedNetwork("actor", self.actor, optimizer="actor", acts=True),
            NamedNetwork("critics", self.critics, optimizer="critics", average="targets"),
        ]
        if self.encoder:
            networks.append(NamedNetwork("encoder", self.encoder, optimizer="critics", acts=True))
        return networks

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
        shapes = {}
        for each in self.networks:
            shapes |= _shapes(each.name, each.network) if each.acts else {}
        if self.normalize_obs:
            columns = (observation_size,)
            shapes |= {"obs.count": (1,), "obs.mean": columns, "obs.squares": columns}
        return shapes

    def optimizers(self) -> dict[str, dict[str, Shape]]:
        """By optimiser, the tensors that it changes."""
        found: dict[str, dict[str, Shape]] = {}
        for each in self.networks:
            trained = _shapes(each.name, each.network, only_trained=True)
            found.setdefault(each.optimizer, {}).update(trained)
        return found | {"temperature": {"log_alpha": (self.head.temperatures,)}}

    def learner_shapes(self) -> dict[str, Shape]:
        """The tensors of a learner file, besides those of the steps between rounds."""
        shapes: dict[str, Shape] = {"log_alpha": (self.head.temperatures,), "updates": (1,)}
        for each in self.networks:
            shapes |= {} if each.acts else _shapes(each.name, each.network)
            shapes |= _shapes(each.average, each.network) if each.average else {}
        for trained in self.optimizers().values():
            shapes |= with_prefix("adam.m", trained) | with_prefix("adam.v", trained)
        return shapes | ({"value_scale": (3,)} if self.normalize_returns else {})


def _shapes(prefix: str, network: Network, only_trained: bool = False) -> dict[str, Shape]:
    specs = with_prefix(prefix, network.tensors())
    return {name: each.shape for name, each in specs.items() if each.trained or not only_trained}
