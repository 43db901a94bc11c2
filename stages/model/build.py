"""Making a model's spec: from a config, or from the tensors of a file that has none."""

from itertools import count, takewhile

from ..config.model import Config, PolicyConfig
from ..errors import InputError
from ..spaces.definitions import Space, Spaces
from .convolutions import FEATURES, image_layers
from .heads import ActionHead
from .heads.categorical import Categorical
from .heads.gaussian import Gaussian
from .heads.hybrid import Hybrid
from .layers import ELU, Branches, ReLU, Tanh
from .memory import GRU, LSTM
from .network import Network, perceptron
from .preprocessor import ObsPreprocessor
from .spec import ModelSpec
from .tensors import Tensors
from .user_encoder import describe_encoder

CRITIC_WIDTH = 128
_MEMORIES = {"gru": GRU, "lstm": LSTM}
_ACTIVATIONS = {"relu": ReLU, "elu": ELU, "tanh": Tanh}


def build_spec(config: Config, spaces: Spaces, last_action: bool | None = None) -> ModelSpec:
    """`last_action` is for a policy that is copied, and so must see what its source saw."""
    policy, train = config.policy, config.train
    for key, value in ("residual", policy.residual), ("bounds", policy.bounds):
        if value and spaces.discrete:
            raise InputError(f"policy.{key} needs continuous actions, not {spaces.action}.")
    usual = [2 * CRITIC_WIDTH if is_large(spaces) else CRITIC_WIDTH]
    hidden = usual if train.critic_hidden == "auto" else train.critic_hidden
    last_action = _needs_last_action(config) if last_action is None else last_action
    spaces = spaces.seen(bool(policy.residual), last_action, policy.past_steps, bool(policy.bounds))
    encoder, encoded = _encoder(policy, spaces.observation)
    flat = 0 if policy.user_encoder else ObsPreprocessor.of(spaces.observation).features
    features = flat + encoded
    head = action_head(spaces)
    memory = policy.recurrent and _MEMORIES[policy.recurrent](features, policy.memory_size)
    inputs = features + (memory.size if memory else 0)
    critic_inputs, critic_outputs = head.critic_size(inputs, train.n_quantiles)
    activation = _ACTIVATIONS[policy.activation]
    actor = perceptron([inputs, *policy.hidden, head.outputs], activation, policy.blocks)
    critics = perceptron([critic_inputs, *hidden, critic_outputs], activation, train.critic_blocks)
    return ModelSpec(
        features=features,
        normalize_obs=policy.normalize_obs and flat > 0,
        head=head,
        actor=Network(actor, memory),
        critics=Network(critics, memory, train.n_critics),
        quantiles=train.n_quantiles,
        normalize_returns=train.normalize_returns,
        obs_clip=policy.obs_clip,
        encoder=encoder,
        residual=policy.residual,
        last_action=last_action,
        history=policy.past_steps,
        bounds=bool(policy.bounds),
        max_change=_max_change(policy.max_change, spaces),
    )


def is_large(spaces: Spaces) -> bool:
    """Whether a critic of the usual width would have to squeeze its inputs."""
    return spaces.observation.without_images.size + spaces.action.size > CRITIC_WIDTH


def _needs_last_action(config: Config) -> bool:
    policy = config.policy
    can_see = not (policy.connectors or policy.user_encoder or config.rollout.hindsight)
    return bool(policy.max_change) or (can_see and "action_change" in config.learnt_limits)


def _max_change(given: float | list[float] | None, spaces: Spaces) -> tuple[float, ...] | None:
    if given is None:
        return None
    size = spaces.continuous_size
    changes = given if isinstance(given, list) else [given] * size
    if not size or len(changes) != size:
        raise InputError(
            f"policy.max_change needs one number, or one for each continuous action, and "
            f"{spaces.action} has {size} of those."
        )
    return tuple(changes)


def _encoder(policy: PolicyConfig, space: Space) -> tuple[Network | None, int]:
    """The network, and the width of its output."""
    if policy.user_encoder:
        layer = describe_encoder(policy.user_encoder, space.model_dump_json())
        return Network((layer,)), layer.features
    branches = tuple(
        image_layers(f"image{number}", place.start, image)
        for number, (place, image) in enumerate(space.images)
    )
    return Network((Branches(branches),)) if branches else None, FEATURES * len(branches)


def infer_spec(tensors: Tensors, spaces: Spaces) -> ModelSpec:
    """The spec of format 1 tensors. A policy file alone gives one with empty critics."""
    features = ObsPreprocessor.of(spaces.observation).features
    head = action_head(spaces)
    memory = None
    if "actor.memory.weight_hh" in tensors:
        rows, size = tensors["actor.memory.weight_hh"].shape
        memory = (GRU if rows == GRU.gates * size else LSTM)(features, size)

    def widths(network: str) -> list[int]:
        names = takewhile(tensors.__contains__, (f"{network}.{n}.weight" for n in count()))
        shapes = [tensors[name].shape for name in names]
        return [shapes[0][-1], *(shape[-2] for shape in shapes)] if shapes else []

    critics, quantiles = Network(()), 0
    if critic_widths := widths("critics"):
        critics = Network(perceptron(critic_widths), memory, len(tensors["critics.0.weight"]))
        quantiles = critic_widths[-1] // head.critic_size(features, 1)[1]
    actor = Network(perceptron(widths("actor")), memory)
    return ModelSpec(features, "obs.count" in tensors, head, actor, critics, quantiles)


def action_head(spaces: Spaces) -> ActionHead:
    if not spaces.discrete:
        return Gaussian(spaces.continuous_size)
    choice = Categorical(spaces.discrete.n, scalar=not spaces.discrete.shape)
    return Hybrid(Gaussian(spaces.continuous_size), choice) if spaces.continuous_size else choice
