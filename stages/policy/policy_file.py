"""The policy file: all that acting needs, as data."""

from dataclasses import dataclass
from typing import Any

from ..config.model import Config
from ..spaces import Spaces
from ..store.checkpoints import pack, unpack
from .connectors import ActionPipeline
from .encoder import Encoder, Moments
from .weights import Tensors, initial_actor


@dataclass(frozen=True)
class PolicyFile:
    spaces: Spaces
    weights: Tensors
    moments: Moments | None
    connectors: list[dict[str, Any]]

    @classmethod
    def initial(cls, config: Config, policy_id: str, spaces: Spaces) -> "PolicyFile":
        """The policy before round 1. Rollout and train each derive it from the seed."""
        features = Encoder(spaces.observation, None).features
        hidden, actions = config.policy.hidden, spaces.action.size
        return cls(
            spaces,
            initial_actor(config.seed, policy_id, features, hidden, actions),
            Moments.empty(spaces.observation.size) if config.policy.normalize_obs else None,
            ActionPipeline.standard(spaces.action).saved(),
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "PolicyFile":
        tensors, description = unpack(data)
        return cls(
            Spaces.model_validate(description["spaces"]),
            {name: tensor for name, tensor in tensors.items() if name.startswith("actor.")},
            Moments.from_tensors(tensors),
            description["connectors"],
        )

    def to_bytes(self) -> bytes:
        spaces = self.spaces.model_dump(mode="json")
        return pack(self.tensors(), {"spaces": spaces, "connectors": self.connectors})

    def tensors(self) -> Tensors:
        return self.weights | (self.moments.tensors() if self.moments else {})

    def encoder(self) -> Encoder:
        return Encoder(self.spaces.observation, self.moments)
