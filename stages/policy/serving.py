"""A policy as its user holds it: raw observations in, the environment's actions out."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..errors import ControllerError, InputError, TqcflowError
from ..spaces.definitions import Space, is_finite
from ..spaces.masks import KEY, NO_MASK, find_mask
from .acting import Actor
from .batch_actions import action_scale
from .bounds import Bounds
from .builtin_connectors import writable
from .controller import Controller, Maker
from .policy_file import PolicyFile
from .seen import NOTHING, Given
from .trained_range import TrainedRange


class MissingMaskError(InputError):
    """The observation itself is usable."""


class Policy:
    """One round's policy. `digest` is that round's, as `show` prints it."""

    round: int = 0
    digest: str = ""
    _baseline: Any = None
    _fallback: Any = None
    _bounds: Bounds | None = None

    def __init__(self, file: PolicyFile) -> None:
        self._file, self._actor = file, Actor(file)
        self.connectors = self._actor.connectors
        self._states: dict[Any, np.ndarray] = {}
        self._controllers: dict[tuple[int, str, int], Controller] = {}
        self._last_actions: dict[str, np.ndarray] = {}
        self._last_bounds: dict[str, np.ndarray] = {}
        self._expects_mask = False
        self._no_state = self._actor.blank_states(1)[0]
        self._no_noise = np.zeros(self._actor.head.noise_size)

    @classmethod
    def _trained(
        cls,
        file: PolicyFile,
        round: int,
        digest: str,
        needs_mask: bool = False,
        baseline: Maker | None = None,
        fallback: Maker | None = None,
        bounds: Any = None,
    ) -> Self:
        policy = cls.__new__(cls)
        Policy.__init__(policy, file)
        policy.round, policy.digest, policy._expects_mask = round, digest, needs_mask
        policy._baseline = baseline
        policy._fallback = fallback
        policy._bounds = Bounds(bounds, file.spaces) if bounds else None
        return policy

    def act(self, obs: Any, *, action_mask: Any = None, agent: str = "agent") -> Any:
        """The deterministic action for one observation, in the environment's units.

        A mask inside the observation is found by itself. Each `agent` has its own memory.
        For a batch, as a list or as a vector simulator gives it, the actions are batched alike.
        With a fallback, that acts on each observation that is not `in_range`, and in each step in
        which a residual policy's baseline fails.
        """
        if self._fallback is None:
            return self._act(obs, action_mask, agent)
        rows = self._any_rows(obs)
        if rows.ndim == 1:
            return self._act_or_hand_over(obs, rows, action_mask, agent)
        masks = _a_mask_each(action_mask, len(rows))
        space = self._actor.spaces.action
        actions = [
            self._act_or_hand_over(self._unflatten(row), row, mask, f"{agent}/{place}")
            for place, (row, mask) in enumerate(zip(rows, masks, strict=True))
        ]
        return space.unflatten(np.stack([space.flatten(action) for action in actions]))

    def in_range(self, obs: Any) -> Any:
        """Whether an observation is finite, and like those that the policy was trained on.

        Each value must lie in the range that it had in training, or within a tenth of that range
        of it. For a batch, the answer is an array.
        """
        inside = self._range.inside(self._any_rows(obs)).all(axis=-1)
        return inside if inside.ndim else bool(inside)

    def reset(self) -> None:
        """Call this between episodes. It clears the state of memory, connectors and controllers."""
        self._actor.forget()
        for each in (self._states, self._controllers, self._last_actions, self._last_bounds):
            each.clear()

    def _act(self, obs: Any, action_mask: Any, agent: str) -> Any:
        try:
            row, mask = self._read(obs, action_mask)
        except MissingMaskError:
            raise
        except InputError:
            if not (batch := _split(self._actor.spaces.observation, obs)):
                raise
            masks = _a_mask_each(action_mask, len(batch))
            read = [self._read(*pair) for pair in zip(batch, masks, strict=True)]
            rows, masks = map(np.stack, zip(*read, strict=True))
            actions = self._act_on_rows(rows, masks, agent)
            space = self._actor.spaces.action
            return space.unflatten(np.stack([space.flatten(action) for action in actions]))
        actor = self._actor
        if self._no_state.size or not actor.has_standard_connectors:
            return writable(self._act_on_rows(row[None], mask[None], agent)[0])
        given = self._given(row, agent, 0) if actor.residual or self._bounds else NOTHING
        outputs, _ = actor.forward_one(row, self._no_state, given)
        chosen = actor.head.choose("best", outputs, self._no_noise, mask)
        return actor.spaces.action.unflatten(actor.flat_action(chosen, self._no_state, given))

    def _act_or_hand_over(self, obs: Any, row: np.ndarray, action_mask: Any, agent: str) -> Any:
        actor, space = self._actor, self._actor.spaces.action
        if self._range.inside(row).all():
            try:
                action = self._act(obs, action_mask, agent)
            except ControllerError:  # of a residual policy's baseline
                if self._fallback is self._baseline:
                    raise
            else:
                self._last_actions[agent] = space.flatten(action)
                return action
        try:
            flat = self._controller(self._fallback, agent, 0).act(obs)
        except InputError:
            if is_finite(row):
                raise
            # A NaN would stay in an integrator for good, so the next step gets a new instance.
            self._controllers.pop((id(self._fallback), agent, 0), None)
            warnings.warn(
                "the fallback has no action for an observation that is not finite, so the last "
                "action is held.",
                stacklevel=3,
            )
            scale = action_scale(space)
            flat = self._last_actions.get(agent, scale.clipped(scale.middle))
        state = self._states.setdefault(agent, actor.blank_states(1))[0]
        self._last_actions[agent] = actor.follow(
            flat, state, self._bounds_to_hand_over(obs, row, agent)
        )
        return space.unflatten(self._last_actions[agent])

    def _bounds_to_hand_over(self, obs: Any, row: np.ndarray, agent: str) -> np.ndarray | None:
        """Where a reading that is not finite leaves none, the last ones hold."""
        try:
            if self._bounds:
                self._last_bounds[agent] = self._bounds.of(obs)
        except TqcflowError:
            if is_finite(row):
                raise
        return self._last_bounds.get(agent)

    def _given(self, row: np.ndarray, agent: str, place: int) -> Given:
        base = self._controller(self._baseline, agent, place)(row) if self._actor.residual else None
        if not self._bounds:
            return Given(base)
        self._last_bounds[agent] = self._bounds(row)
        return Given(base, self._last_bounds[agent])

    def _controller(self, code: Any, agent: str, place: int) -> Controller:
        """Each agent, and each place in a batch, has its own instance of a class.

        A baseline that is also the fallback has one for both, and so takes over without a bump.
        """
        if (key := (id(code), agent, place)) not in self._controllers:
            name = "the fallback" if code is self._fallback else "the baseline"
            self._controllers[key] = Controller(code, name, self._actor.spaces)
        return self._controllers[key]

    def _act_on_rows(self, rows: np.ndarray, masks: np.ndarray, agent: str) -> list[Any]:
        actor = self._actor
        blank = actor.blank_states(len(rows))
        if (states := self._states.get(agent, blank) if blank.size else blank).shape != blank.shape:
            raise InputError("the policy remembers a batch of another size. Call reset() first.")
        givens = [self._given(row, agent, i) for i, row in enumerate(rows)]
        stacked = (
            None if each[0] is None else np.array(each) for each in zip(*givens, strict=True)
        )
        outputs, states = actor.forward(rows, states, Given(*stacked))
        self._states[agent] = states
        noise = np.zeros((len(rows), actor.head.noise_size))
        chosen, log_probs = actor.head.decide("best", outputs, noise, masks)
        return [
            actor.connect(chosen[i], states[i], {"action_logp": log_probs[i]}, i, agent, givens[i])
            for i in range(len(rows))
        ]

    @cached_property
    def _range(self) -> TrainedRange:
        return TrainedRange(self._file)

    def _any_rows(self, obs: Any) -> np.ndarray:
        """[flat] or [batch, flat], whatever the values are."""
        space = self._range.space
        try:
            return space.flatten(obs)
        except ValueError as error:
            if batch := _split(space, obs):
                return np.stack([space.flatten(each) for each in batch])
            raise InputError(f"cannot act on this observation: {error}.") from None

    def _unflatten(self, row: np.ndarray) -> Any:
        """In the observation's own types, if they can hold its values."""
        usable = self._range.is_usable(row).all()
        space = self._actor.spaces.observation if usable else self._range.space
        return space.unflatten(row)

    def _read(self, obs: Any, action_mask: Any) -> tuple[np.ndarray, np.ndarray]:
        spaces = self._actor.spaces
        try:
            row = spaces.observation.flatten(obs)
            if not is_finite(row):
                raise ValueError("it is not finite")
            if not spaces.discrete:
                return row, NO_MASK
            mask = find_mask(spaces.discrete, {KEY: action_mask}, obs)
            if not mask.any():
                raise ValueError(f"its {KEY} allows no action")
        except ValueError as error:
            raise InputError(f"cannot act on this observation: {error}.") from None
        if self._expects_mask and action_mask is None:
            raise MissingMaskError(
                "this policy learned with an action mask, and without one may choose a forbidden "
                "action. Pass it, as in policy.act(obs, action_mask=info['action_mask']) or "
                "action_mask=env.action_masks(). If every action is allowed, pass all ones."
            )
        return row, mask


def _split(space: Space, obs: Any) -> list[Any]:
    """A batch's observations, or none if it is no batch."""
    first = obs
    while isinstance(first, Mapping | tuple) and first:
        first = next(iter(first.values() if isinstance(first, Mapping) else first))
    with suppress(TypeError, ValueError):
        return [space.unflatten(row) for row in space.flatten_batch(obs, len(first))]
    with suppress(TypeError, ValueError):
        return [space.unflatten(space.flatten(each)) for each in obs]
    return []


def _a_mask_each(masks: Any, count: int) -> Any:
    if masks is not None and len(masks) != count:
        raise InputError(f"{count} observations need as many masks.") from None
    return [None] * count if masks is None else masks
