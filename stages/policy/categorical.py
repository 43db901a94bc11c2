"""A policy for discrete actions that also gives its probabilities, for batches and sequences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..config.model import Config, PolicyConfig
from ..errors import InputError
from ..model.heads.categorical import Categorical
from ..spaces.definitions import Discrete, to_numpy
from .builtin_connectors import writable
from .policy_file import PolicyFile
from .serving import Policy

if TYPE_CHECKING:
    from torch import Tensor


class CategoricalOutput(NamedTuple):
    """The leading axes are those of the observations. `hidden` is None without memory."""

    action: Any
    """For the environment."""
    indices: "Tensor"
    """The action as a tensor, counting from 0."""
    probs: "Tensor"
    """Of each joint action."""
    hidden: "Tensor | None"
    """[batch, state], after the last step."""


class CategoricalPolicy(Policy):
    """A policy for Discrete and MultiDiscrete actions. `load_policy` returns trained ones."""

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        hidden: Sequence[int] = (256, 256),
        recurrent: Literal["gru", "lstm"] | None = None,
        seed: int = 0,
    ) -> None:
        """An untrained one for these Gymnasium spaces, as a run without blocks would start."""
        from ..spaces.from_gymnasium import convert_spaces

        spaces = convert_spaces(observation_space, action_space, "a CategoricalPolicy")
        if not isinstance(spaces.action, Discrete):
            raise InputError(f"a CategoricalPolicy needs discrete actions, not {spaces.action}.")
        config = Config(
            seed=seed, policy=PolicyConfig(hidden=list(hidden), blocks=0, recurrent=recurrent)
        )
        super().__init__(PolicyFile.initial(config, "default", spaces))

    def __call__(
        self,
        obs: Any,
        hidden: Any = None,
        resets: Any = None,
        *,
        action_mask: Any = None,
        deterministic: bool = False,
        rng: np.random.Generator | None = None,
    ) -> CategoricalOutput:
        """Act on one observation, on [batch, …], or on [time, batch, …].

        Without `hidden`, the state of the last call is used, until `reset()`. A 1 in `resets`,
        which has the leading axes of `obs`, zeroes the state before that step.
        """
        import torch

        actor = self._actor
        mode = "best" if deterministic else "sample"
        assert isinstance(actor.head, Categorical)
        leading, read = self._read_nested(to_numpy(obs), to_numpy(action_mask))
        steps, batch = (1, 1, *leading)[-2:]
        rows, masks = (np.reshape(part, (steps, batch, -1)) for part in zip(*read, strict=True))
        keep = 1 - np.broadcast_to(0 if resets is None else to_numpy(resets), leading)
        states = self._starting_states(hidden, batch)
        noise = np.random.default_rng(rng).random((steps, batch, 1), np.float32)

        actions, indices, probs = [], [], []
        for t, kept in enumerate(keep.reshape(steps, batch, 1).astype(np.float32)):
            logits, states = actor.forward(rows[t], states * kept)
            chosen, log_probs = actor.head.decide(mode, logits, noise[t], masks[t])
            for i in range(batch):
                if not kept[i, 0]:
                    actor.forget(i)
                fetches = {"action_logp": log_probs[i]}
                actions.append(actor.connect(chosen[i], states[i], fetches, i, "agent"))
            indices.append(chosen)
            probs.append(actor.head.probabilities(logits, masks[t]).astype(np.float32))
        self._states[None] = states

        def shaped(values: Any, axes: int) -> np.ndarray:
            return np.reshape(values, leading + np.shape(values)[axes:])

        return CategoricalOutput(
            shaped(actions, 1) if leading else writable(actions[0]),
            torch.tensor(shaped(indices, 2)),
            torch.tensor(shaped(probs, 2)),
            torch.tensor(states) if states.size else None,
        )

    def _starting_states(self, hidden: Any, batch: int) -> np.ndarray:
        blank = self._actor.blank_states(batch)
        states = self._states.get(None, blank) if hidden is None else to_numpy(hidden)
        if blank.size and np.shape(states) != blank.shape:
            raise InputError(
                f"the hidden state has shape {np.shape(states)}, but this batch needs "
                f"{blank.shape}. Call reset() before changing the batch's size."
            )
        return np.asarray(states, np.float32) if blank.size else blank

    def _read_nested(
        self, obs: Any, mask: Any, depth: int = 0
    ) -> tuple[tuple[int, ...], list[Any]]:
        """The leading axes, and each observation's flat row and mask."""
        try:
            return (), [self._read(obs, mask)]
        except InputError:
            if depth == 2 or not isinstance(obs, list | np.ndarray) or not np.iterable(obs):
                raise
            masks = [None] * len(obs) if mask is None else mask
            try:
                parts = [
                    self._read_nested(*pair, depth + 1) for pair in zip(obs, masks, strict=True)
                ]
                return (len(parts), *parts[0][0]), [row for _, rows in parts for row in rows]
            except (IndexError, TypeError, ValueError):
                pass
            raise
