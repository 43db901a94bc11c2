"""The actor of a model that Stable-Baselines3's SAC or sb3-contrib's TQC saved."""

import base64
import io
import json
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError, TqcflowError
from ..model.preprocessor import Moments
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Box, Dict, Discrete, Space, Spaces
from ..store.files import open_store
from .inert_pickle import array, read_pickle
from .origin import Origin

_ACTIVATIONS = {"ReLU": "relu", "ELU": "elu", "Tanh": "tanh"}

logger = logging.getLogger("tqcflow")


class SB3Model(Origin):
    def __init__(self, address: str, statistics: str | None) -> None:
        import torch

        self.name, self._moments = address, None
        with _reading("start_from", address, "a model that SAC or TQC saved") as data:
            archive = zipfile.ZipFile(io.BytesIO(data))
            saved = json.loads(archive.read("data"))
            # With `weights_only`, torch builds nothing but tensors.
            state = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
            options = _field(saved, "policy_kwargs")
            activation = getattr(options.get("activation_fn"), "name", "ReLU")
            self._layers = self._actor_layers({k: x.numpy() for k, x in state.items()}, activation)
            self._parts = _parts(_field(saved, "observation_space"))
            observation = self._parts.get(None) or Dict(spaces=self._parts)
            spaces = Spaces(observation=observation, action=_space(_field(saved, "action_space")))
        self.spaces = {"default": spaces}
        self.settings = {
            "policy.hidden": [len(bias) for _, bias in self._layers[:-1]],
            "policy.blocks": 0,
            "policy.encoder": "flat",
            "policy.activation": _ACTIVATIONS[activation],
            "policy.normalize_obs": False,
            "policy.recurrent": None,
        }
        if statistics:
            self._read_statistics(statistics)
        elif self._was_normalized(saved):
            logger.warning(
                "%s was trained with VecNormalize, and acts wrongly without its statistics. Name "
                "their file in start_statistics.",
                address,
            )

    def policy(self, policy_id: str, blank: PolicyFile) -> PolicyFile:
        weights = {}
        for number, (weight, bias) in enumerate(self._layers):
            ordered = weight[:, self._feature_order()] if number == 0 else weight
            weights |= {f"actor.{number}.weight": ordered, f"actor.{number}.bias": bias}
        weights = {name: np.ascontiguousarray(x, np.float32) for name, x in weights.items()}
        return replace(blank, weights=weights, moments=self._moments)

    def _actor_layers(
        self, state: dict[str, np.ndarray], activation: str
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The last one gives the means and then the log σ, as ours does."""
        numbers = sorted({int(k.split(".")[2]) for k in state if k.startswith("actor.latent_pi.")})
        obstacles = {
            "it uses gSDE, whose means are clipped": "actor.log_std" in state,
            "it has a feature extractor with weights": any("features_ext" in k for k in state),
            "it is not SAC or TQC": "actor.log_std.weight" not in state,
            f"its activation is {activation}, not ReLU, ELU or Tanh": activation
            not in _ACTIVATIONS,
            "its actor has no hidden layer": not numbers,
        }
        if obstacle := next((words for words, found in obstacles.items() if found), None):
            raise InputError(
                f"start_from {self.name} cannot be copied: {obstacle}. To imitate it instead, wrap "
                "its predict in evaluate.baseline, and set start_from: baseline."
            )
        hidden = [
            (state[f"actor.latent_pi.{n}.weight"], state[f"actor.latent_pi.{n}.bias"])
            for n in numbers
        ]
        weight, bias = (
            np.concatenate([state[f"actor.mu.{part}"], state[f"actor.log_std.{part}"]])
            for part in ("weight", "bias")
        )
        return [*hidden, (weight, bias)]

    def _feature_order(self) -> np.ndarray:
        """Their features follow their keys. Ours have the numbers first, each in sorted keys."""
        widths = [sum(x.n) if isinstance(x, Discrete) else x.size for x in self._parts.values()]
        places = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
        theirs = dict(zip(self._parts, places, strict=True))
        keys = sorted(theirs, key=lambda key: (isinstance(self._parts[key], Discrete), key))
        return np.concatenate([theirs[key] for key in keys])

    def _was_normalized(self, saved: dict[str, Any]) -> bool:
        """With a VecNormalize, a model keeps its last observation both raw and as it saw it."""
        raw, seen = (saved.get(name) for name in ("_last_original_obs", "_last_obs"))
        return bool(raw) and raw != seen and bool(saved.get("_vec_normalize_env", True))

    def _read_statistics(self, address: str) -> None:
        with _reading("start_statistics", address, "a file that VecNormalize saved") as data:
            saved = read_pickle(data).state
            if not saved["norm_obs"]:
                return
            found = (
                saved["obs_rms"] if isinstance(saved["obs_rms"], dict) else {None: saved["obs_rms"]}
            )
            means, variances, count = [], [], 1
            for key in sorted(self._parts, key=str):
                size = self._parts[key].size
                if key in found:
                    moments = {name: array(x).ravel() for name, x in found[key].state.items()}
                    count = max(int(moments["count"][0]), 1)
                    means.append(moments["mean"].reshape(size))
                    variances.append(moments["var"].reshape(size) + saved["epsilon"])
                elif isinstance(self._parts[key], Discrete):
                    means.append(np.zeros(size))
                    variances.append(np.ones(size))
                else:
                    raise InputError(f"start_statistics {address} leaves out the part {key!r}.")
            self._moments = Moments(count, np.hstack(means), np.hstack(variances) * count)
            clip = float(array(saved["clip_obs"]))
        self.settings |= {"policy.normalize_obs": True, "policy.obs_clip": clip}


@contextmanager
def _reading(key: str, address: str, kind: str) -> Iterator[bytes]:
    folder, slash, name = address.rpartition("/")
    data = open_store(folder or slash or ".").read(name)
    if data is None:
        raise InputError(f"{key} {address} does not exist.")
    try:
        yield data
    except TqcflowError:
        raise
    except Exception as error:  # a stranger's file can fail in any way
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        raise InputError(f"{key} {address} is not {kind} ({cause}).") from error


def _field(saved: dict[str, Any], name: str) -> Any:
    """What JSON cannot hold, the file has as a pickle."""
    value = saved[name]
    pickled = value.get(":serialized:")
    return read_pickle(base64.b64decode(pickled)) if pickled else value


def _parts(space: Any) -> dict[Any, Space]:
    """In their order. A space that is no Dict is one part, under None."""
    parts = space.state["spaces"] if space.name == "Dict" else {None: space}
    return {key: _space(part) for key, part in parts.items()}


def _space(space: Any) -> Space:
    state = space.state
    if space.name == "Box":
        low = array(state["low"])
        return Box.between(low, array(state["high"]), low.dtype)
    if space.name == "MultiBinary":
        return Box.between(np.zeros(state["_shape"]), np.ones(state["_shape"]), np.int8)
    sizes = array(state["n" if space.name == "Discrete" else "nvec"])
    return Discrete(shape=sizes.shape, n=tuple(sizes.ravel().tolist()), start=(0,) * sizes.size)
