"""The actor of a model that Stable-Baselines3's SAC or sb3-contrib's TQC saved."""

import base64
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..config.conflicts import NO_STATISTICS
from ..errors import InputError, TqcflowError
from ..model.preprocessor import Moments
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Box, Dict, Discrete, ObservedRange, Space, Spaces
from ..store.files import open_store
from .inert_pickle import array, read_pickle
from .origin import Origin

_ACTIVATIONS = {"ReLU": "relu", "ELU": "elu", "Tanh": "tanh"}

_PLAIN = (
    "stable_baselines3.common.torch_layers.FlattenExtractor",
    "stable_baselines3.common.torch_layers.CombinedExtractor",
)
_DOUBT = 0.5  # of the log-likelihood, in favour of a model being plain
_RAW = 1e6  # no network learns from larger values that are not normalised


class SB3Model(Origin):
    def __init__(self, address: str, statistics: str | None) -> None:
        import torch

        self.name, self._moments = address, None
        with _reading("start_from", address, "a model that SAC or TQC saved") as data:
            archive = zipfile.ZipFile(io.BytesIO(data))
            saved = json.loads(archive.read("data"))
            # With `weights_only`, torch builds nothing but tensors.
            state = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
            # These are read from their printed forms, since a script's class is pickled whole.
            options = saved["policy_kwargs"]
            activation = _class_name(options.get("activation_fn", "ReLU"))
            arrays = {name: tensor.numpy() for name, tensor in state.items()}
            self._layers = self._actor_layers(arrays, saved, activation)
            self._parts = _parts(_field(saved, "observation_space"))
            observation = self._parts.get(None) or Dict(spaces=self._parts)
            spaces = Spaces(observation=observation, action=_space(_field(saved, "action_space")))
            # Training often ends with the last of its equally long episodes.
            episodes = saved.get("_episode_num")
            self._reset_chance = 0.9 if episodes and not saved["num_timesteps"] % episodes else 0.02
            self._last = [self._flat(saved, name) for name in ("_last_original_obs", "_last_obs")]
        # Their input is (observation − offset) · gain, after any statistics.
        self._offsets, self._gains = (
            {key: np.full(x.size, n, float) for key, x in self._parts.items()} for n in (0, 1)
        )
        for key, part in self._parts.items():
            if _is_image(part) and options.get("normalize_images", True):
                self._gains[key] /= 255
        self.spaces = {"default": spaces}
        self.settings = {
            "policy.history": 0,
            "policy.hidden": [len(bias) for _, bias in self._layers[:-1]],
            "policy.blocks": 0,
            "policy.encoder": "flat",
            "policy.activation": _ACTIVATIONS[activation],
            "policy.normalize_obs": False,
            "policy.recurrent": None,
            "policy.max_change": None,
        }
        if statistics and statistics != NO_STATISTICS:
            self._read_statistics(statistics)
        elif not statistics and all(each is not None for each in self._last):
            self._suspect_statistics(observation)

    def policy(self, policy_id: str, blank: PolicyFile) -> PolicyFile:
        (weight, bias), *others = self._layers
        weight = weight[:, self._feature_order()].astype(float)
        numbers = sorted((k for k, x in self._parts.items() if isinstance(x, Box)), key=str)
        offsets, gains = (
            np.hstack([[], *(x[k] for k in numbers)]) for x in (self._offsets, self._gains)
        )
        weight[:, : len(gains)] *= gains
        layers = [(weight, bias - weight[:, : len(gains)] @ offsets), *others]
        weights = {
            f"actor.{number}.{name}": np.ascontiguousarray(x, np.float32)
            for number, layer in enumerate(layers)
            for name, x in zip(("weight", "bias"), layer, strict=True)
        }
        return replace(blank, weights=weights, moments=self._moments)

    def check_observations(self, observed: ObservedRange) -> None:
        """Is its last observation the one before it normalised, or a step or a reset later?"""
        varies = np.array(observed.deviation) > 0
        before, last, mean, deviation, start, start_spread, step = (
            np.array(values, float)[varies] for values in (*self._last, *observed)
        )

        def likelihood(value: np.ndarray, centre: np.ndarray, spread: Any) -> float:
            """Its logarithm, with tails as heavy as Cauchy's, since our own try was brief."""
            spread = spread + deviation / 1000
            return -np.sum(np.log(spread) + np.log1p(((value - centre) / spread) ** 2))

        reset = np.log([1 - self._reset_chance, self._reset_chance])
        anywhere = likelihood(before, mean, deviation)
        at_a_start = likelihood(before, start, start_spread)
        later = likelihood(last, before, step / 2), likelihood(last, start, start_spread)
        normalised = likelihood(last, (before - mean) / deviation, 0.5)
        if (
            max(reset + np.array([anywhere, at_a_start])) + normalised
            > max(reset + later) + anywhere + _DOUBT
        ):
            raise self._needs_statistics()

    def _actor_layers(
        self, state: dict[str, np.ndarray], saved: dict[str, Any], activation: str
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The last one gives the means and then the log σ, as ours does."""
        numbers = sorted({int(k.split(".")[2]) for k in state if k.startswith("actor.latent_pi.")})
        extractor = str(saved["policy_kwargs"].get("features_extractor_class", _PLAIN[0]))
        module = saved["policy_class"].get("__module__", "")
        obstacles = {
            "it uses gSDE, whose means are clipped": "actor.log_std" in state,
            "it is not SAC or TQC": "actor.log_std.weight" not in state,
            "it has a feature extractor with weights": any("features_ext" in k for k in state),
            f"it has the feature extractor {_class_name(extractor)}": not any(
                x in extractor for x in _PLAIN
            ),
            "its policy is a class of your own": not module.startswith(
                ("stable_baselines3.", "sb3_contrib.")
            ),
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

    def _flat(self, saved: dict[str, Any], name: str) -> np.ndarray | None:
        """The first simulator's observation of this name, if the model has trained."""
        if not saved.get(name):
            return None
        value = _field(saved, name)
        parts = [value] if None in self._parts else [value[k] for k in sorted(self._parts)]
        return np.concatenate([array(part)[0].ravel() for part in parts])

    def _suspect_statistics(self, space: Space) -> None:
        """The file does not say whether it had a VecNormalize, but its last two observations tell.

        With one, they are the same moment raw and normalised. Without, they are a step apart.
        """
        before, last = self._last
        assert before is not None
        assert last is not None
        low, high = space.bounds()
        inside = [((x >= low - 1e-3) & (x <= high + 1e-3)).all() for x in (before, last)]
        if last.dtype != before.dtype or inside == [True, False]:
            raise self._needs_statistics()
        self.needs_observations = True

    def _needs_statistics(self) -> InputError:
        return InputError(
            f"start_from {self.name} looks trained with VecNormalize, and would act wrongly "
            "without its statistics. Name their file in start_statistics, or if it had none, set "
            f"that to {NO_STATISTICS}."
        )

    def _read_statistics(self, address: str) -> None:
        with _reading("start_statistics", address, "a file that VecNormalize saved") as data:
            saved = read_pickle(data).state
            if not saved["norm_obs"]:
                return
            found = (
                saved["obs_rms"] if isinstance(saved["obs_rms"], dict) else {None: saved["obs_rms"]}
            )
            means = []
            variances = []
            count = 1
            clip = float(array(saved["clip_obs"]))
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
                    mean, deviation = self._stand_in_statistics(key, clip)
                    means.append(mean)
                    variances.append(deviation**2)
            self._moments = Moments(count, np.hstack(means), np.hstack(variances) * count)
        self.settings |= {"policy.normalize_obs": True, "policy.obs_clip": clip}

    def _stand_in_statistics(self, key: Any, clip: float) -> tuple[np.ndarray, np.ndarray]:
        """For a part that they left raw. The first layer undoes them, and they clip nothing."""
        part: Any = self._parts[key]
        low, high = (np.clip(x, -_RAW, _RAW) for x in part.bounds())
        mean = (low + high) / 2
        deviation = np.maximum(high - low, 1e-6) / min(clip, 2)
        self._offsets[key], self._gains[key] = -mean / deviation, self._gains[key] * deviation
        return mean, deviation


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


def _class_name(printed: Any) -> str:
    return re.split(r"\W", str(printed).rstrip("'>"))[-1]


def _is_image(space: Space) -> bool:
    """As they tell one, whose pixels they then divide by 255."""
    pixels = isinstance(space, Box) and (space.dtype, space.low, space.high) == (
        "uint8",
        (0,),
        (255,),
    )
    return pixels and isinstance(space, Box) and len(space.shape) == 3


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
