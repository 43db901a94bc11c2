"""The policy file: all that acting needs, as data."""

from dataclasses import dataclass
from typing import Any

from ..config.model import Config
from ..seeds import generator
from ..spaces import Spaces
from ..store.checkpoints import pack, unpack
from .builtin_connectors import standard_pipeline
from .encoder import Encoder, Moments
from .weights import Tensors, initial_actor


@dataclass(frozen=True)
class PolicyFile:
    spaces: Spaces
    weights: Tensors
    moments: Moments | None
    connectors: list[dict[str, Any]]
    modules: list[str]
    """Where the user's connectors may be registered, for a message if one is missing."""

    @classmethod
    def initial(cls, config: Config, policy_id: str, spaces: Spaces) -> "PolicyFile":
        """The policy before round 1. Rollout and train each derive it from the seed."""
        features = Encoder(spaces.observation, None).features
        # A logit for each choice, or else each action's mean and then each one's log σ.
        settings, outputs = config.policy, spaces.choices or 2 * spaces.action.size
        rng, widths = (
            generator(config.seed, "actor", policy_id),
            [features, *settings.hidden, outputs],
        )
        modules = [*config.imports, config.env.id.rpartition(":")[0]] if settings.connectors else []
        return cls(
            spaces,
            initial_actor(rng, widths, settings.recurrent, settings.memory_size),
            Moments.empty(spaces.observation.size) if settings.normalize_obs else None,
            standard_pipeline(spaces.action, settings.saved_connectors()),
            [module for module in modules if module],
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "PolicyFile":
        tensors, description = unpack(data)
        return cls(
            Spaces.model_validate(description["spaces"]),
            {name: tensor for name, tensor in tensors.items() if name.startswith("actor.")},
            Moments.from_tensors(tensors),
            description["connectors"],
            description["modules"],
        )

    def to_bytes(self, format: int) -> bytes:
        spaces = self.spaces.model_dump(mode="json")
        return pack(
            self.tensors(),
            {"spaces": spaces, "connectors": self.connectors, "modules": self.modules},
            format,
        )

    def tensors(self) -> Tensors:
        return self.weights | (self.moments.tensors() if self.moments else {})

    def encoder(self) -> Encoder:
        return Encoder(self.spaces.observation, self.moments)
