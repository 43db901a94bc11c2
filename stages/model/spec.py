"""The whole model as plain data: how observations are read, the actor, the critics and the head."""

from dataclasses import dataclass

from .heads import ActionHead
from .network import Network
from .plain import Part
from .tensors import Shape, with_prefix


@dataclass(frozen=True)
class ModelSpec(Part):
    features: int
    """The width of a preprocessed observation."""
    normalize_obs: bool
    head: ActionHead
    actor: Network
    critics: Network
    quantiles: int
    normalize_returns: bool = False
    """Whether the critics' outputs are in the units of a stored `ValueScale`."""
    obs_clip: float = 10.0

    def policy_shapes(self, observation_size: int) -> dict[str, Shape]:
        """The tensors of a policy file."""
        shapes = _shapes("actor", self.actor)
        if self.normalize_obs:
            columns = (observation_size,)
            shapes |= {"obs.count": (1,), "obs.mean": columns, "obs.squares": columns}
        return shapes

    def trained_shapes(self) -> dict[str, Shape]:
        """The tensors that an optimiser changes."""
        actor, critics = _shapes("actor", self.actor, True), _shapes("critics", self.critics, True)
        return actor | critics | {"log_alpha": (1,)}

    def learner_shapes(self) -> dict[str, Shape]:
        """The tensors of a learner file."""
        trained = self.trained_shapes()
        networks = _shapes("critics", self.critics) | _shapes("targets", self.critics)
        moments = with_prefix("adam.m", trained) | with_prefix("adam.v", trained)
        scale = {"value_scale": (3,)} if self.normalize_returns else {}
        return networks | moments | scale | {"log_alpha": (1,), "updates": (1,)}


def _shapes(prefix: str, network: Network, only_trained: bool = False) -> dict[str, Shape]:
    specs = with_prefix(prefix, network.tensors())
    return {name: each.shape for name, each in specs.items() if each.trained or not only_trained}
