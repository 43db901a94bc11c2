"""The policy file: all that acting needs, as data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..config.model import Config
from ..model.build import build_spec, infer_spec
from ..model.ops.numpy_ops import NUMPY
from ..model.plain import from_data, to_data
from ..model.preprocessor import FINE, Moments, ObsPreprocessor
from ..model.spec import ModelSpec
from ..model.tensors import Tensors, require_shapes, under, with_prefix
from ..model.user_encoder import UserEncoder
from ..seeds import generator
from ..spaces.definitions import Spaces
from .builtin_connectors import standard_pipeline
from .tensor_file import pack, unpack

_RANGE = "obs.range"


@dataclass(frozen=True)
class PolicyFile:
    spaces: Spaces
    spec: ModelSpec
    weights: Tensors
    moments: Moments | None
    connectors: list[dict[str, Any]]
    modules: list[str]
    """Where the user's connectors may be registered, for a message if one is missing."""
    obs_range: np.ndarray | None = None
    """[2, numbers]: the lowest and highest value of each that it was trained on."""

    @classmethod
    def initial(
        cls, config: Config, policy_id: str, spaces: Spaces, last_action: bool | None = None
    ) -> "PolicyFile":
        """The policy before round 1. Rollout and train each derive it from the seed."""
        spec = build_spec(config, spaces, last_action)
        settings = config.policy
        modules = [*config.imports, config.env.id.rpartition(":")[0]] if settings.connectors else []
        weights = {}
        for each in spec.networks:
            rng = generator(config.seed, each.name, policy_id)
            weights |= with_prefix(each.name, each.network.initial(rng)) if each.acts else {}
        if spec.residual:  # it begins by adding nothing
            for name in spec.actor.layers[-1].tensors():
                weights[f"actor.{name}"][: spec.head.continuous_size] = 0
        numbers = spec.seen(spaces).observation.without_images.size
        return cls(
            spaces,
            spec,
            weights,
            Moments.empty(numbers) if spec.normalize_obs else None,
            standard_pipeline(spaces.action, settings.saved_connectors()),
            [module for module in modules if module],
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "PolicyFile":
        tensors, description = unpack(data)
        spaces = Spaces.model_validate(description["spaces"])
        spec = from_data(description.get("model")) or infer_spec(tensors, spaces)
        required = {name: x for name, x in tensors.items() if name not in (FINE, _RANGE)}
        numbers = spec.seen(spaces).observation.without_images.size
        require_shapes(required, spec.policy_shapes(numbers))
        return cls(
            spaces,
            spec,
            {name: x for name, x in tensors.items() if not name.startswith("obs.")},
            Moments.from_tensors(tensors),
            description["connectors"],
            description["modules"],
            tensors.get(_RANGE),
        )

    def to_bytes(self) -> bytes:
        description = {
            "model": to_data(self.spec),
            "spaces": self.spaces.model_dump(mode="json"),
            "connectors": self.connectors,
            "modules": self.modules,
        }
        return pack(self.tensors(), description)

    @property
    def seen(self) -> Spaces:
        return self.spec.seen(self.spaces)

    @property
    def state_size(self) -> int:
        """What it carries from step to step: its memory, its history, and its last action."""
        last_action = self.spaces.action.size + 1 if self.spec.last_action else 0
        return (
            self.spec.actor.state_size + self.spaces.history_size(self.spec.history) + last_action
        )

    def tensors(self) -> Tensors:
        tensors = self.weights | (self.moments.tensors() if self.moments else {})
        return tensors if self.obs_range is None else tensors | {_RANGE: self.obs_range}

    def observer(self) -> Callable[[np.ndarray], np.ndarray]:
        """From flat observations to features, in numpy."""
        preprocessor = self.preprocessor()
        if not self.spec.encoder:
            return partial(preprocessor.forward, NUMPY, preprocessor.tensors)
        tensors = {name: NUMPY.constant(x) for name, x in under("encoder", self.weights).items()}
        return partial(
            self.spec.observe, NUMPY, preprocessor if preprocessor.features else None, tensors
        )

    def preprocessor(self) -> ObsPreprocessor:
        if self.spec.encoder_layers(UserEncoder):
            return ObsPreprocessor([])
        return ObsPreprocessor.of(self.seen.observation, self.moments, self.spec.obs_clip)


@dataclass(frozen=True)
class LearnerFile:
    """What training needs besides the policy: critics, targets, temperature and optimisers."""

    spec: ModelSpec
    tensors: Tensors

    def model_tensors(self) -> Tensors:
        """Without those that the steps between rounds keep, whose names have no dot."""
        shapes = self.spec.learner_shapes()
        return {name: x for name, x in self.tensors.items() if name in shapes or "." in name}

    @classmethod
    def from_bytes(cls, data: bytes, policy: PolicyFile) -> "LearnerFile":
        tensors, description = unpack(data)
        spec = from_data(description.get("model"))
        spec = spec or infer_spec(policy.tensors() | tensors, policy.spaces)
        file = cls(spec, tensors)
        require_shapes(file.model_tensors(), spec.learner_shapes())
        return file

    def to_bytes(self) -> bytes:
        return pack(self.tensors, {"model": to_data(self.spec)})
