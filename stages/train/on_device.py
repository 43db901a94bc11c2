"""The reference update as one CUDA graph, over a copy of the replay that stays on the GPU.

Networks this small are bound by kernel launches, and a graph replays them all with one call. The
host sends indices and noise ahead, and reads nothing back until an epoch ends. On a CPU the same
function runs uncaptured, which is how it is tested without a GPU.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..batches.sample_batch import SampleBatch
from ..policy.weights import Tensors
from .learner import STATISTICS, Hyperparameters, Statistics, Transitions, draw_noise
from .reference import ReferenceLearner

CHUNK = 256  # updates whose indices and noise are sent together

logger = logging.getLogger(__name__)


class DeviceReplay:
    """A replay's columns on a device, place for place, and its `Encoder` in torch."""

    def __init__(self, columns: Mapping[str, np.ndarray], device: str) -> None:
        self.device = device
        self.columns = {
            name: torch.zeros(x.shape, dtype=torch.tensor(x[:0]).dtype, device=device)
            for name, x in columns.items()
        }
        self._encoding: dict[str, Tensor] = {}

    def write(self, columns: Mapping[str, np.ndarray], places: np.ndarray) -> None:
        for start in range(0, len(places), 1 << 18):  # in parts, so that no whole copy is made
            part = places[start : start + (1 << 18)]
            for name, column in self.columns.items():
                column[send(part, self.device)] = send(columns[name][part], self.device)

    def use(self, encoder: Any) -> None:
        """In place, because a captured graph keeps reading the same tensors."""
        self._features, self._clip = encoder.features, encoder.clip
        for name in "numbers", "choices", "firsts", "mean", "scale":
            if (value := getattr(encoder, name)) is not None:
                sent = send(value, self.device)
                self._encoding.setdefault(name, sent).copy_(sent)

    def gather(self, places: Tensor) -> Transitions[Tensor]:
        rows = {name: column[places] for name, column in self.columns.items()}
        ones = torch.ones_like(rows["rewards"])
        masks, new_masks = (rows.get(name, ones).float() for name in ("masks", "new_masks"))
        obs, new_obs = self._encode(rows["obs"]), self._encode(rows["new_obs"])
        plain = rows["actions"], rows["rewards"], rows["discounts"]
        return Transitions(obs, *plain, new_obs, ones, masks, new_masks)

    def _encode(self, rows: Tensor) -> Tensor:
        encoding = self._encoding
        numbers = rows[:, encoding["numbers"]]
        if "mean" in encoding:
            numbers = ((numbers - encoding["mean"]) * encoding["scale"]).clamp(
                -self._clip, self._clip
            )
        features = torch.nn.functional.pad(numbers.float(), (0, self._features - numbers.shape[1]))
        if not len(encoding["choices"]):
            return features
        return features.scatter_(1, rows[:, encoding["choices"]].long() + encoding["firsts"], 1.0)


class DeviceLearner(ReferenceLearner):
    """It outlives a round, so that its graph is captured once. `restart` begins the next."""

    def __init__(
        self, state: Tensors, settings: Hyperparameters, replay: DeviceReplay, batch: int
    ) -> None:
        super().__init__(state, settings, np.asarray, np.random.default_rng(), replay.device)
        self.replay, self.batch, device = replay, batch, replay.device
        width = replay.columns["actions"].shape[1]
        self._places = torch.zeros(CHUNK, batch, dtype=torch.int64, device=device)
        self._noise = torch.zeros(CHUNK, 1 if settings.choices else 2, batch, width, device=device)
        self._statistics = torch.zeros(CHUNK, len(STATISTICS), device=device)
        self._cursor = torch.zeros(1, dtype=torch.int64, device=device)
        self._advance: Callable[[], None] | None = None
        self.captured = False

    def restart(self, state: Tensors, encoder: Any, rng: np.random.Generator) -> None:
        self.encode, self.rng = encoder, rng
        self.replay.use(encoder)
        if self._advance is None:
            self._advance = self._capture() if self.device.startswith("cuda") else self._step
        with torch.no_grad():
            for name, tensor in self.state.items():
                tensor.copy_(send(state[name], self.device))
        for optimizer in self.actor_optimizer, self.critic_optimizer, self.alpha_optimizer:
            for moments in optimizer.state.values():
                moments["step"].fill_(int(state["updates"][0]))

    def learn_on_epoch(self, batches: Iterable[SampleBatch]) -> list[Statistics]:
        """The batches must be whole minibatches, taken from the replay that we have a copy of."""
        table = self.enqueue(batches).tolist()
        return [dict(zip(STATISTICS, row, strict=True)) for row in table]

    def enqueue(self, batches: Iterable[SampleBatch]) -> Tensor:
        """Start the updates without waiting for any. Returns their statistics, on the device."""
        assert self._advance
        remaining, results = iter(batches), []
        while chunk := [batch.selection("obs") for batch in islice(remaining, CHUNK)]:
            count = len(chunk)
            noise = draw_noise(self.rng, self.settings.choices, count, *self._noise.shape[1:])
            self._places[:count] = send(np.stack(chunk), self.device)
            self._noise[:count] = send(noise, self.device)
            self._cursor.zero_()
            for _ in range(count):
                self._advance()
            results.append(self._statistics[:count].clone())
        return torch.cat(results)

    def _step(self) -> None:
        """All that a graph holds. It reads no value on the host, and no shape depends on one."""
        places, noise = (x.index_select(0, self._cursor)[0] for x in (self._places, self._noise))
        statistics = self.update(self.replay.gather(places), noise)
        self._statistics.index_copy_(0, self._cursor, statistics[None])
        self._cursor += 1

    def _capture(self) -> Callable[[], None]:
        """Its warm-up steps spoil the state, which the caller then loads."""
        try:
            with torch.cuda.device(self.device):
                aside, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
                aside.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(aside):
                    for _ in range(3):
                        self._step()
                torch.cuda.current_stream().wait_stream(aside)
                # Prefect's threads go on meanwhile, and must not count as part of the capture.
                with torch.cuda.graph(graph, stream=aside, capture_error_mode="thread_local"):
                    self._step()
        except RuntimeError as error:
            logger.warning("no CUDA graph could be captured, so updates will be slower: %s", error)
            return self._step
        self.captured = True
        return graph.replay


def send(array: np.ndarray, device: str) -> Tensor:
    """From pinned memory, so that the host does not wait for the work before it."""
    tensor = torch.tensor(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device != "cpu" else tensor
