"""What `Policy.act` and `Policy.in_range` do, as an ONNX graph. The C export is compiled from it.

Whatever comes in, the action is finite and within its bounds: an input that the networks cannot
take is replaced, and `valid` is then false.
"""

import json
from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from ..errors import InputError
from ..model.ops.onnx_ops import OnnxOps, Value
from ..model.tensors import under
from ..spaces.definitions import Box, Dict, Discrete, Space
from ..spaces.masks import KEY
from ..spaces.names import signal_names
from .batch_actions import action_scale
from .connectors import ActionPipeline
from .history import History
from .policy_file import PolicyFile
from .seen import LastAction, OutputScale
from .trained_range import HUGE, TrainedRange


def flat_dtype(space: Space) -> np.dtype:
    """Of a model's input or output. Nested spaces are flat rows, as in the sample files."""
    if isinstance(space, Discrete):
        return np.dtype(np.int64)
    return np.dtype(space.dtype) if isinstance(space, Box) else space.flat_dtype


def to_onnx(policy: PolicyFile, metadata: dict[str, str], mask_input: bool = False) -> bytes:
    """From `obs` to `action` and `valid`.

    It may also take `base_action`, `action_low` and `action_high`, `state` and `action_mask`.
    """
    spaces = policy.spaces
    metadata = metadata | {"spaces": spaces.model_dump_json()}
    metadata["action"] = json.dumps(signal_names(spaces.action, "action"))
    if not spaces.observation.images:
        metadata["obs"] = json.dumps(signal_names(spaces.observation, "obs"))
    return _Graph(policy, mask_input).model(metadata)


class _Graph(OnnxOps):
    def __init__(self, policy: PolicyFile, mask_input: bool) -> None:
        types = policy.spaces.observation.flat_dtype, policy.spaces.action.flat_dtype
        super().__init__(single=np.dtype(np.float64) not in types)

        self._policy = policy
        self._scale = action_scale(policy.spaces.action)
        self._checks: list[Value] = []
        action, size = policy.spaces.action, policy.state_size
        shape = action.shape if isinstance(action, Box | Discrete) else (action.size,)

        obs = self._observation()
        base = None
        state = None
        if policy.spec.residual:
            base = self.reshape(
                self.input("base_action", flat_dtype(action), *shape), [action.size]
            )
            base = self._action(self.cast(base, np.float64))
        bounds = self._bounds(shape) if policy.spec.bounds else []
        if size:
            state = self._finite(self.input("state", np.float32, size), np.zeros(1, np.float32))
        seen, last = [obs, base] if base else [obs], None
        if state and policy.spec.history:
            seen += self._history(obs, state)
        if state and policy.spec.last_action:
            last = self._last_action(state)
            seen += LastAction(policy).seen(*last, base)
        for end in bounds:
            output = self.float32(OutputScale(policy).outputs(end, base))
            seen.append(
                self.clip(output, self.constant(np.float32(-1)), self.constant(np.float32(1)))
            )
        outputs, memory = self._networks(seen, state)
        actions = self._action(self._connect(outputs, self._mask(obs, mask_input), base))

        kept = [memory] if memory else []
        if last:
            actions = self._follow(actions, *last)
        if bounds:
            actions = self.clip(actions, *bounds)
        if state and policy.spec.history:
            kept += self._new_history(obs, actions, state)
        if last:
            kept += [self.float32(actions), self.float32(last[1] * 0.0 + 1.0)]
        self.output("action", actions, flat_dtype(action), *shape)
        if kept:
            self.output("new_state", self.concat(kept), np.float32, size)
        self.output("valid", reduce(partial(self.node, "And"), self._checks), bool)

    def _observation(self) -> Value:
        space = self._policy.spaces.observation
        trained = TrainedRange(self._policy)
        obs = self.cast(self.input("obs", flat_dtype(space), space.size), trained.dtype)
        usable = self._between(obs, *trained.usable)
        if trained.whole.any():
            whole = self.node("Equal", self.node("Round", obs), obs)
            usable = self.node("And", usable, self.node("Or", whole, _short(~trained.whole)))
        self._require(self.node("And", usable, self._between(obs, trained.low, trained.high)))
        return self.node("Where", usable, obs, _short(trained.middle))

    def _bounds(self, shape: tuple[int, ...]) -> list[Value]:
        """An end that is NaN becomes the space's own. Where the two cross, the high one wins."""
        action, scale, ends = self._policy.spaces.action, self._scale, []
        for name, own in ("action_low", scale.low), ("action_high", scale.high):
            end = self.reshape(self.input(name, flat_dtype(action), *shape), [action.size])
            end = self.cast(end, np.float64)
            is_a_number = self.node("Equal", end, end)
            self._require(is_a_number)
            end = self.node("Where", is_a_number, end, own)
            ends.append(Value(self, scale.onnx_clipped(self._named, end.name)))
        self._require(self.node("LessOrEqual", *ends))
        return ends

    def _history(self, obs: Value, state: Value) -> list[Value]:
        history = History(self._policy)
        last = self.columns(state, history.start, history.first_action)
        age = self.columns(state, history.age, history.age + 1)
        started = self.float32(self.node("Greater", age, np.float32(0)))
        change = [(self._numbers(obs) - last) * started] if history.numbers.size else []
        return [*change, self.columns(state, history.first_action, history.age + 1)]

    def _new_history(self, obs: Value, actions: Value, state: Value) -> list[Value]:
        history = History(self._policy)
        parts = [self._numbers(obs)] if history.numbers.size else []
        parts.append(self.float32(history.scaled(actions)))
        if history.steps > 1:
            parts.append(
                self.columns(state, history.first_action, history.age - history.action_size)
            )
        age = self.columns(state, history.age, history.age + 1) + np.float32(1 / history.steps)
        return [*parts, self.node("Min", age, np.float32(1))]

    def _numbers(self, obs: Value) -> Value:
        return self.float32(self.gather(obs, self.constant(History(self._policy).numbers)))

    def _last_action(self, state: Value) -> tuple[Any, Any]:
        start = LastAction(self._policy).start
        end = self._policy.state_size
        last = self._action(self.cast(self.columns(state, start, end - 1), np.float64))
        started = self.node("Greater", self.columns(state, end - 1, end), np.float32(0))
        return last, self.cast(started, np.float64)

    def _networks(self, seen: list[Any], state: Value | None) -> tuple[Value, Value | None]:
        """The actor's outputs, and its new memory."""
        policy, network = self._policy, self._policy.spec.actor
        preprocessor = policy.preprocessor()
        preprocess = partial(preprocessor.forward, self, self._all(preprocessor.tensors))
        rows = seen[0]
        if len(seen) > 1:
            dtype = np.result_type(policy.seen.observation.flat_dtype, np.float32)
            rows = self.concat([self.cast(x, dtype) for x in seen])
        encoder = self._all(under("encoder", policy.weights))
        features = policy.spec.observe(
            self, preprocess if preprocessor.features else None, encoder, rows
        )
        tensors = self._all(under("actor", policy.weights))
        memory = self.columns(state, 0, network.state_size) if state and network.memory else None
        inputs, memory = network.recall(self, tensors, features, memory)
        return network.forward(self, tensors, inputs), memory

    def _mask(self, obs: Value, as_input: bool) -> Value | None:
        choices, space = self._policy.spaces.discrete, self._policy.spaces.observation
        if as_input and not choices:
            raise InputError("--action-mask is for discrete actions, and these are continuous.")
        if choices and as_input:
            mask = self.input(KEY, bool, sum(choices.n))
        elif choices and isinstance(space, Dict) and KEY in space.spaces:
            flags = self.columns(obs, space.columns(KEY).start, space.columns(KEY).stop)
            mask = self.positive(self.float32(flags))
        else:
            return None
        for end, count in zip(np.cumsum(choices.n).tolist(), choices.n, strict=True):
            flags = self.float32(self.columns(mask, end - count, end))
            self._checks.append(self.positive(self.node("ReduceMax", flags, axes=[1])))
        return mask

    def _connect(self, outputs: Value, mask: Value | None, base: Value | None) -> Value:
        policy = self._policy
        chosen = self.cast(policy.spec.head.export(self, outputs, mask), np.float64)
        if base:
            return chosen * (policy.spec.residual * self._scale.width) + base
        actions = chosen.name  # connectors know values by their names
        for connector in ActionPipeline.restore(policy.connectors, policy.modules).connectors:
            actions = connector.onnx(self._named, actions)
        return self.reshape(Value(self, actions), [policy.spaces.action.size])

    def _follow(self, actions: Value, last: Value, started: Value) -> Value:
        memory = LastAction(self._policy)
        if memory.max_change is None:
            return actions
        near = self.clip(actions, last - memory.reach, last + memory.reach)
        return self.node("Where", self.positive(self.float32(started)), near, actions)

    def _action(self, x: Value) -> Value:
        """The nearest one that is in the action space."""
        finite = self._finite(x, self._scale.middle)
        return Value(self, self._scale.onnx_clipped(self._named, finite.name))

    def _finite(self, x: Value, otherwise: np.ndarray) -> Value:
        finite = self._between(x, *np.array([[-HUGE], [HUGE]], otherwise.dtype))
        self._require(finite)
        return self.node("Where", finite, x, otherwise)

    def _between(self, x: Value, low: np.ndarray, high: np.ndarray) -> Value:
        """False for NaN."""
        above = self.node("GreaterOrEqual", x, _short(low))
        return self.node("And", above, self.node("LessOrEqual", x, _short(high)))

    def _require(self, flags: Value) -> None:
        """`valid` needs all of them."""
        self._checks.append(self.positive(self.node("ReduceMin", self.float32(flags), axes=[1])))

    def _all(self, tensors: Mapping[str, np.ndarray]) -> dict[str, Value]:
        return {name: self.constant(tensor) for name, tensor in tensors.items() if tensor.size}

    def _named(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.node(operator, *operands, **attributes).name


def _short(values: np.ndarray) -> np.ndarray:
    """One value for all, if they are equal, as an image's bounds are."""
    return values[:1] if (values == values[0]).all() else values
