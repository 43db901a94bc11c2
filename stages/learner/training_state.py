"""A learner's networks and optimisers, as torch tensors on one device."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..model.network import Network
from ..model.ops.torch_ops import TorchOps
from ..model.tensors import Tensors, under
from .devices import set_tf32
from .setup import ADAM_BETAS, ADAM_EPSILON, LearnerSetup
from .transitions import Histories

Reduce = Callable[[list[Tensor]], None]
"""Changes gradients in place. A data-parallel rank averages them with the other ranks'."""


class NowAndLater(NamedTuple):
    """Values at `obs`, and at `n_step_obs`."""

    now: Tensor
    later: Tensor


class Adam:
    """Its moments are the state's own named tensors, so those are all that there is to store."""

    def __init__(self, tensors: dict[str, Tensor], names: Iterable[str], reduce: Reduce) -> None:
        names = sorted(names)
        self._trained, self._reduce = [tensors[name].requires_grad_() for name in names], reduce
        if gpu := tensors["updates"].is_cuda:  # one optimiser serves captured and eager updates
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        self._adam = torch.optim.Adam(
            self._trained, betas=ADAM_BETAS, eps=ADAM_EPSILON, fused=True, capturable=gpu
        )
        for name in names:
            self._adam.state[tensors[name]] = {
                "step": tensors["updates"].new_zeros((), dtype=torch.float32),
                "exp_avg": tensors[f"adam.m.{name}"],
                "exp_avg_sq": tensors[f"adam.v.{name}"],
            }

    def resume(self, steps: int) -> None:
        """Set how many steps this optimiser has taken."""
        for moments in self._adam.state.values():
            moments["step"].fill_(steps)

    def descend(self, loss: Tensor, rate: float, clip: float | None = None) -> None:
        """Take one step on this optimiser's tensors. No gradient reaches any others."""
        self._adam.param_groups[0]["lr"] = rate
        self._adam.zero_grad()
        loss.backward(inputs=self._trained)
        self._reduce([tensor.grad for tensor in self._trained if tensor.grad is not None])
        if clip is not None:
            torch.nn.utils.clip_grad_norm_(self._trained, clip)
        self._adam.step()


class BoundNetwork:
    """A network with its tensors. Calling it is its forward pass."""

    def __init__(self, network: Network, ops: TorchOps, tensors: dict[str, Tensor]) -> None:
        self.tensors, self._memory = tensors, network.memory
        self._forward = partial(network.forward, ops, tensors)

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs)

    def inputs(self, features: NowAndLater, histories: Histories[Tensor] | None) -> NowAndLater:
        """The features, each followed by what the network remembers then."""
        if self._memory is None or histories is None:
            return features
        outputs = self._memory.unroll(self.tensors, histories.features)
        return NowAndLater(
            torch.cat([features.now, outputs[histories.times, histories.sequences]], dim=1),
            torch.cat([features.later, outputs[histories.later, histories.sequences]], dim=1),
        )


class TrainingState:
    def __init__(self, setup: LearnerSetup, device: str, reduce: Reduce = lambda _: None) -> None:
        self._spec, self.settings, self.head = setup.spec, setup.settings, setup.spec.head
        self.ops = TorchOps(device)
        self.tensors = {name: self.ops.constant(x) for name, x in setup.tensors.items()}
        self.log_alpha = self.tensors["log_alpha"]
        self.target_entropy = self.ops.constant(np.array(self.settings.target_entropy, np.float32))
        self.networks = {
            name: BoundNetwork(each.network, self.ops, under(name, self.tensors))
            for each in setup.spec.networks
            for name in filter(None, (each.name, each.average))
        }
        self.optimizers = {
            name: Adam(self.tensors, trained, reduce)
            for name, trained in setup.spec.optimizers().items()
        }
        self._encoder = under("encoder", self.tensors)
        self._preprocessing: dict[str, Tensor] = {}
        self.load(setup)

    def load(self, setup: LearnerSetup) -> None:
        """Take on another state of the same model, in place, because a CUDA graph reads it."""
        if self.ops.device != "cpu":
            set_tf32(self.settings.tf32)
        with torch.no_grad():
            for name, tensor in self.tensors.items():
                tensor.copy_(self.ops.constant(setup.tensors[name]))
        self._preprocessor = setup.preprocessor
        for name, array in setup.preprocessor.tensors.items():
            sent = self.ops.constant(array)
            self._preprocessing.setdefault(name, sent).copy_(sent)
        updates = int(setup.tensors["updates"][0])
        for name, optimizer in self.optimizers.items():
            optimizer.resume(self.settings.steps_of(name, updates))

    @torch.no_grad()
    def update_averages(self) -> None:
        """Move each averaged copy, such as the target critics, a share τ towards its network."""
        for each in self._spec.networks:
            for name, average in (
                self.networks[each.average].tensors.items() if each.average else ()
            ):
                average.lerp_(self.networks[each.name].tensors[name], self.settings.tau)

    def observe(self, obs: Tensor) -> Tensor:
        preprocess = partial(self._preprocessor.forward, self.ops, self._preprocessing)
        flat = preprocess if self._preprocessor.features else None
        return self._spec.observe(self.ops, flat, self._encoder, obs)

    def observe_histories(self, histories: Histories[Tensor]) -> Histories[Tensor]:
        if not self._spec.encoder:
            return histories  # they are preprocessed already
        raw = histories.features
        return histories._replace(
            features=self.observe(raw.flatten(0, 1)).unflatten(0, raw.shape[:2])
        )

    def export(self) -> Tensors:
        return {name: x.detach().cpu().numpy().copy() for name, x in self.tensors.items()}
