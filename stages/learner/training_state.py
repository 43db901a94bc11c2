"""A learner's networks and optimisers, as torch tensors on one device."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor

from ..model.network import Network
from ..model.ops.torch_ops import TorchOps
from ..model.tensors import Tensors, under
from .devices import set_tf32
from .losses import truncation
from .setup import ADAM_BETAS, ADAM_EPSILON, LearnerSetup
from .terms.cloning import Cloning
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
        self._trained = [tensors[name].requires_grad_() for name in names]
        self._reduce = reduce
        if gpu := tensors["updates"].is_cuda:  # one optimiser serves captured and eager updates
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        self._rate = tensors["updates"].new_zeros((), dtype=torch.float32)
        self._adam = torch.optim.Adam(
            self._trained,
            self._rate,
            betas=ADAM_BETAS,
            eps=ADAM_EPSILON,
            fused=True,
            capturable=gpu,
        )
        for name in names:
            self._adam.state[tensors[name]] = {
                "step": tensors["updates"].new_zeros((), dtype=torch.float32),
                "exp_avg": tensors[f"adam.m.{name}"],
                "exp_avg_sq": tensors[f"adam.v.{name}"],
            }

    def resume(self, steps: int, rate: float) -> None:
        """Set how many steps this optimiser has taken, and its rate for the next ones."""
        self._rate.fill_(rate)
        for moments in self._adam.state.values():
            moments["step"].fill_(steps)

    def descend(self, loss: Tensor, clip: float | None = None) -> None:
        """Take one step on this optimiser's tensors. No gradient reaches any others."""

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
        # What a plan or a schedule may change is held in tensors, which `load` fills.
        planned = {name: x.to(device) for name, x in _planned(setup).items()}
        self._planned = planned
        self.target_entropy = planned["target_entropy"]
        self.kept_atoms = planned["kept_atoms"]
        self.lowest_critic = planned["lowest_critic"]
        self.terms = [
            Cloning(cast(float, planned["cloning"])) if isinstance(term, Cloning) else term
            for term in self.settings.terms
        ]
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
        for name, value in _planned(setup).items():
            self._planned[name].copy_(value)
        self._preprocessor = setup.preprocessor

        for name, array in setup.preprocessor.tensors.items():
            sent = self.ops.constant(array)
            self._preprocessing.setdefault(name, sent).copy_(sent)
        updates = int(setup.tensors["updates"][0])
        for name, optimizer in self.optimizers.items():
            optimizer.resume(
                self.settings.steps_of(name, updates), getattr(setup.settings.rates, name)
            )

    @torch.no_grad()
    def update_averages(self) -> None:
        """Move each averaged copy, such as the target critics, a share τ towards its network."""
        for each in self._spec.networks:
            for name, average in (
                self.networks[each.average].tensors.items() if each.average else ()
            ):
                average.lerp_(self.networks[each.name].tensors[name], self.settings.tau)

    def bounded(
        self, critics: Callable[[Tensor], Tensor], obs: Tensor
    ) -> Callable[[Tensor], Tensor]:
        """Critics that value an action as `policy.bounds` would let it be taken."""
        if not self._spec.bounds:
            return critics
        size = self.head.continuous_size
        low, high = obs[:, -2 * size :].float().chunk(2, dim=1)
        return lambda x: critics(torch.cat([x[:, :-size], x[:, -size:].clamp(low, high)], dim=1))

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


def _planned(setup: LearnerSetup) -> dict[str, Tensor]:
    spec, settings = setup.spec, setup.settings
    shares = [term.share for term in settings.terms if isinstance(term, Cloning)]
    return {
        "target_entropy": torch.tensor(settings.target_entropy, dtype=torch.float32),
        "kept_atoms": truncation(
            spec.critics.members or 1, spec.quantiles, settings.drop_per_critic
        ),
        "lowest_critic": torch.tensor(float(settings.lowest_critic)),
        "cloning": torch.tensor(float(sum(shares))),
    }
