"""A policy as an ONNX model: what `Policy.act` does, for a batch."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..model.ops.onnx_ops import OnnxOps, Value, onnx_runner
from ..model.tensors import under
from ..model.user_encoder import UserEncoder, describe_encoder
from ..spaces.definitions import Box, Dict, Discrete, Spaces
from ..spaces.masks import KEY
from ..store.files import save_file
from ..store.run import Run
from ..user_code import is_imported
from .batch_actions import action_scale
from .connectors import ActionPipeline
from .export_check import check_export, flat_dtype, stored_observations
from .loading import find_policy
from .policy_file import PolicyFile

logger = logging.getLogger("tqcflow")


def export_policy(
    run: Run, out: Path, round: int | None, policy: str | None, action_mask: bool
) -> None:
    found = find_policy(run, round, policy)
    if found.warning:
        logger.warning("%s", found.warning)
    if found.needs_mask and not action_mask:
        logger.info("This policy learned with an action mask, so the model has the input %s.", KEY)
    file, masked = _with_todays_trace(found.file), action_mask or found.needs_mask
    model = to_onnx(file, {"round": str(found.round), "digest": found.digest}, masked)
    check_export(onnx_runner(model), file, stored_observations(run, found), masked)
    save_file(out, model)


def _with_todays_trace(policy: PolicyFile) -> PolicyFile:
    """An encoder that was not traced where it trained is traced now, if its code is here."""
    encoder = policy.spec.encoder
    for layer in policy.spec.encoder_layers(UserEncoder):
        if encoder and not layer.graph and is_imported(layer.reference):
            traced = describe_encoder(layer.reference, layer.space)
            layers = tuple(traced if each is layer else each for each in encoder.layers)
            return replace(
                policy, spec=replace(policy.spec, encoder=replace(encoder, layers=layers))
            )
    return policy


def to_onnx(policy: PolicyFile, metadata: dict[str, str], mask_input: bool = False) -> bytes:
    """From `obs` to `action`. It may also take `state`, `action_mask` and `base_action`."""
    ops, observation, action = OnnxOps(), policy.spaces.observation, policy.spaces.action
    network, preprocessor = policy.spec.actor, policy.preprocessor()
    shape = action.shape if isinstance(action, Box | Discrete) else (action.size,)

    def constants(tensors: Mapping[str, np.ndarray]) -> dict[str, Value]:
        return {name: ops.constant(tensor) for name, tensor in tensors.items() if tensor.size}

    def operator(name: str, *operands: Any, **attributes: Any) -> str:
        return ops.node(name, *operands, **attributes).name

    obs = ops.cast(
        ops.input("obs", flat_dtype(observation), observation.size), observation.flat_dtype
    )
    seen, base = obs, None
    if policy.spec.residual:
        base = ops.reshape(ops.input("base_action", flat_dtype(action), *shape), [action.size])
        seen = ops.concat([ops.cast(x, policy.seen.observation.flat_dtype) for x in (obs, base)])
    state = network.memory and ops.input("state", np.float32, network.state_size)
    tensors = constants(under("actor", policy.weights))
    preprocess = partial(preprocessor.forward, ops, constants(preprocessor.tensors))
    encoder = constants(under("encoder", policy.weights))
    features = policy.spec.observe(
        ops, preprocess if preprocessor.features else None, encoder, seen
    )
    inputs, state = network.recall(ops, tensors, features, state)
    outputs, mask = (
        network.forward(ops, tensors, inputs),
        _mask(ops, policy.spaces, obs, mask_input),
    )

    # Connectors know values by their names.
    actions = ops.cast(policy.spec.head.export(ops, outputs, mask), np.float64).name
    if base:
        scale = action_scale(action)
        trim = operator("Mul", actions, policy.spec.residual * scale.width)
        actions = scale.onnx_clipped(
            operator, operator("Add", trim, ops.cast(base, np.float64).name)
        )
    else:
        for connector in ActionPipeline.restore(policy.connectors, policy.modules).connectors:
            actions = connector.onnx(operator, actions)
    ops.output("action", Value(ops, actions), flat_dtype(action), *shape)
    if state:
        ops.output("new_state", state, np.float32, network.state_size)
    return ops.model(metadata | {"spaces": policy.spaces.model_dump_json()})


def _mask(ops: OnnxOps, spaces: Spaces, obs: Value, as_input: bool) -> Value | None:
    if not spaces.discrete:
        if as_input:
            raise InputError("--action-mask is for discrete actions, and these are continuous.")
        return None
    if as_input:
        return ops.input(KEY, bool, sum(spaces.discrete.n))
    if isinstance(spaces.observation, Dict) and KEY in spaces.observation.spaces:
        place = spaces.observation.columns(KEY)
        return ops.cast(ops.columns(obs, place.start, place.stop), bool)
    return None
