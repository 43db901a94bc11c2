"""The user's torch module as a layer. Its code is imported only when the layer is run or built."""

import base64
import io
import math
import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..errors import InputError
from ..user_code import describe, find
from .layers import Layer
from .ops import OPSET, Ops
from .ops.onnx_ops import onnx_runner
from .tensors import Shape, Tensors, TensorSpec

_IN_USE = threading.Lock()  # a call lends our tensors to the one module


@dataclass(frozen=True)
class UserEncoder(Layer):
    """It always runs in evaluation mode, so that dropout and batch statistics stay out of it."""

    reference: str
    space: str
    """The observation space, as JSON."""
    features: int
    shapes: tuple[tuple[str, Shape, bool], ...]
    """Each tensor's name and shape, and whether it is trained."""
    graph: str = field(default="", compare=False)
    """Its ONNX graph without those tensors, in base64, so that export needs none of its code."""
    no_graph: str = field(default="", compare=False)
    """Why there is none."""

    def tensors(self) -> dict[str, TensorSpec]:
        fresh: Tensors = {}

        def initial(name: str) -> Callable[[np.random.Generator, Shape], np.ndarray]:
            def draw(rng: np.random.Generator, shape: Shape) -> np.ndarray:
                if not fresh:  # the constructor draws them all at once
                    made = _construct(self.reference, self.space, int(rng.integers(2**63)))
                    fresh.update({k: x.detach().numpy() for k, x in _floats(made).items()})
                return fresh[name].reshape(shape)

            return draw

        return {
            name: TensorSpec(shape, initial(name), trained) for name, shape, trained in self.shapes
        }

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        return ops.user_encoder(self, {name: tensors[name] for name, _, _ in self.shapes}, x)

    def call(self, tensors: Mapping[str, Any], rows: Any) -> Any:
        """In torch."""
        import torch

        with _IN_USE:
            module = _shared(self.reference, self.space).to(rows.device)
            own = _floats(module)
            for layer in module.modules() if rows.is_cuda else ():
                if isinstance(layer, torch.nn.RNNBase):  # cuDNN has no backward pass in eval()
                    layer.train().dropout = 0.0
            if {name: x.numel() for name, x in own.items()} != {
                name: math.prod(shape) for name, shape, _ in self.shapes
            }:
                raise InputError(f"policy.encoder {self.reference} has other tensors than it had.")
            lent = {name: x.reshape(own[name].shape) for name, x in tensors.items()}
            return torch.func.functional_call(module, lent, (rows,))


@cache
def describe_encoder(reference: str, space: str) -> UserEncoder:
    """Build the module, and try it."""
    module = _shared(reference, space)
    features = getattr(module.module, "features_dim", None)
    if not isinstance(features, int | np.integer):
        raise InputError(f"policy.encoder {reference} needs features_dim: the width of its output.")
    rows = _sample_rows(module.space)[:2]
    try:
        shape = tuple(module(rows).shape)
    except Exception as error:
        raise InputError(f"policy.encoder {reference} raised {describe(error)}") from error
    if shape != (2, features):
        raise InputError(
            f"policy.encoder {reference} gave the shape {shape} for 2 observations, but its "
            f"features_dim is {features}."
        )
    tensors = _floats(module).items()
    shapes = tuple((name, tuple(x.shape) or (1,), x.requires_grad) for name, x in tensors)
    try:
        return UserEncoder(
            reference, space, int(features), shapes, _checked(module, _trace(module, rows))
        )
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        return UserEncoder(reference, space, int(features), shapes, no_graph=cause)


def _library(name: str, reference: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f"policy.encoder {reference} needs {name} wherever it acts or trains, and it is not "
            "installed here. Give that stage an image that is built on tqcflow-worker."
        ) from error


def _floats(module: Any) -> dict[str, Any]:
    named = [*module.named_parameters(), *module.named_buffers()]
    return {name: x for name, x in named if x.is_floating_point()}


@cache
def _shared(reference: str, space: str) -> Any:
    return _construct(reference, space, seed=0)


def _construct(reference: str, space: str, seed: int) -> Any:
    """The user's module, inside one that takes flat rows."""
    torch, _ = _library("torch", reference), _library("gymnasium", reference)
    from pydantic import TypeAdapter

    from ..spaces.definitions import Space
    from ..spaces.from_gymnasium import to_gymnasium

    class OnRows(torch.nn.Module):
        def forward(self, rows: Any) -> Any:
            return self.module(_unflatten(self.space, rows))

    made = OnRows()
    kind = find(reference, "policy.encoder")
    made.space = TypeAdapter(Space).validate_json(space)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            made.module = kind(to_gymnasium(made.space))
            if isinstance(made.module, torch.nn.Module) and any(
                map(torch.nn.parameter.is_lazy, _floats(made).values())
            ):
                made.eval()(_sample_rows(made.space))  # lazy layers get their shapes from a call
    except Exception as error:
        raise InputError(f"policy.encoder {reference} cannot be made: {describe(error)}") from error
    if not isinstance(made.module, torch.nn.Module):
        raise InputError(f"policy.encoder {reference} is no torch.nn.Module.")
    return made.eval()


def _sample_rows(space: Any) -> Any:
    """Observations from all over the space, and then the one that is nearest to zero."""
    import torch

    low, high = space.bounds()
    rows = np.random.default_rng(0).uniform(
        np.maximum(low, np.minimum(high, 0) - 1e3),
        np.minimum(high, np.maximum(low, 0) + 1e3),
        (4, space.size),
    )
    whole = space.columns_of(lambda leaf: np.dtype(leaf.dtype).kind != "f")
    rows[:, whole] = rows[:, whole].round()
    return torch.tensor(np.vstack([rows, np.clip(0, low, high)]).astype(space.flat_dtype))


def _unflatten(space: Any, rows: Any) -> Any:
    if space.type == "dict":
        return {key: _unflatten(x, rows[:, space.columns(key)]) for key, x in space.spaces.items()}
    if space.type == "tuple":
        parts = rows.split([part.size for part in space.spaces], dim=1)
        return tuple(map(_unflatten, space.spaces, parts))
    values = rows.long() if space.type == "discrete" else rows.float()
    return values.reshape(-1, *space.shape)


def _trace(module: Any, rows: Any) -> bytes:
    import torch

    sink: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (rows,),
            sink,
            dynamo=False,
            opset_version=OPSET,
            input_names=["rows"],
            output_names=["features"],
            dynamic_axes={"rows": {0: "batch"}},
            # Or it would merge and fold the tensors that training changes.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
    return sink.getvalue()


def _checked(module: Any, model: bytes) -> str:
    """The model's graph without the trained tensors, if it does what the module does.

    A trace keeps one side of a branch on the data, and one value of `len(x)`.
    """
    import onnx

    run = onnx_runner(model)
    rows = _sample_rows(module.space)
    for batch in rows, rows[:1], rows[-1:], rows[1:4]:
        ours = module(batch).detach().numpy()
        (theirs,) = run({"rows": batch.numpy()})
        if ours.shape != theirs.shape or not np.allclose(
            theirs, ours, 1e-3, 1e-3 * np.abs(ours).max()
        ):
            raise ValueError(
                "its trace gives other features. Does it branch on its input, or use len(x)?"
            )
    graph = onnx.load_from_string(model).graph
    trained = _floats(module)
    for tensor in graph.initializer:
        if tensor.name in trained:
            tensor.ClearField("raw_data")
    for node in graph.node:
        node.ClearField("doc_string")  # which has paths on this machine
    return base64.b64encode(graph.SerializeToString()).decode()
