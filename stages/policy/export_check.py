"""Holding an exported model to `load_policy`, before it is written."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from ..batches.frames import WholeRows
from ..errors import DamagedRunError, InputError
from ..model.user_encoder import UserEncoder
from ..spaces.definitions import Box, Space
from ..spaces.masks import KEY
from ..store.run import Run
from ..user_code import is_imported
from .batch_actions import action_scale
from .builtin_connectors import standard_pipeline
from .controller import maker_of
from .graph import flat_dtype
from .loading import Found
from .policy_file import PolicyFile
from .serving import Policy

Exported = Callable[[dict[str, np.ndarray]], list[np.ndarray]]
_STEPS, _BATCHES = 3, (16, 3, 1)
_SHORTEST, _LONGEST = 50, 5000  # of the one long episode that a policy with state also plays
_CLOSE = 1e-3  # of an action's range
_TIES = 0.1
"""The share of discrete actions that rounding may decide otherwise."""


def stored_observations(run: Run, found: Found) -> np.ndarray:
    """[steps, batch, flat], from the round's samples. A copy without them gets made-up ones."""
    from ..batches.parquet import from_parquet

    rng = np.random.default_rng(0)
    space = found.file.spaces.observation
    shape = _STEPS, _BATCHES[0]
    for samples in run.state.samples(found.round, found.name)[-1:]:
        with suppress(DamagedRunError):
            batch = from_parquet(run.load(samples.file), ["obs", "obs_frames"])[0]
            rows = batch["obs"]
            if "frames" in batch:
                rows = WholeRows(space, rows, batch["obs_frames"], batch["frames"])
            return rows.take(rng.integers(len(rows), size=shape), axis=0)
    low, high = space.bounds()
    rows = np.clip(rng.integers(-1, 3, (*shape, space.size)), low, high)
    return rows.astype(space.flat_dtype)


def check_export(
    model: Exported, policy: PolicyFile, obs: np.ndarray, masked: bool, episode_length: int
) -> None:
    """A connector may change its ways at any step, so it plays for as long as an episode lasts."""
    _compare(model, policy, obs, masked, _BATCHES)
    has_connectors = policy.connectors != standard_pipeline(policy.spaces.action)
    if has_connectors or policy.state_size:
        steps = min(max(episode_length, _SHORTEST), _LONGEST) if has_connectors else _SHORTEST
        rows = obs.reshape(-1, 1, obs.shape[-1])
        _compare(model, policy, rows[np.arange(steps) % len(rows)], masked, (1,))


def _compare(
    model: Exported, policy: PolicyFile, obs: np.ndarray, masked: bool, batches: tuple[int, ...]
) -> None:
    """An encoder was checked as it was traced. Without its code, only batch sizes are compared."""
    space = policy.spaces.action
    encoders = policy.spec.encoder_layers(UserEncoder)
    has_code = all(is_imported(each.reference) for each in encoders)
    try:
        exported = [_play_model(model, policy, obs[:, :size], masked) for size in batches]
    except Exception as error:  # the runtime's errors share no base
        raise InputError(
            f"the ONNX model fails, so it is not written: {str(error)[:300]}"
        ) from error
    wanted = _play_policy(policy, obs) if has_code else exported[0]
    low, high = space.bounds()
    whole = space.columns_of(lambda leaf: np.dtype(leaf.dtype).kind != "f")
    errors = np.concatenate([np.abs(x - wanted[:, : x.shape[1]]) for x in exported], axis=1)
    wrong = (~(errors <= _CLOSE * (high - low))).mean(axis=(0, 1))
    wrong[whole] -= _TIES
    if (wrong > 0).any():
        raise InputError(
            f"the ONNX model's actions differ from load_policy's by up to {errors.max():.3g}, so "
            "it is not written. An encoder that branches on its input does that, and so does a "
            "connector that keeps state, or whose onnx method is not its transform."
        )


def play_model(
    model: Exported, policy: PolicyFile, obs: np.ndarray, masked: bool
) -> Iterator[tuple[dict[str, np.ndarray], list[np.ndarray]]]:
    """The inputs and outputs of each step, for `obs` of [steps, batch, flat]."""
    size = obs.shape[1]
    spaces = policy.spaces
    feed = {}
    if masked and spaces.discrete:
        feed[KEY] = np.ones((size, sum(spaces.discrete.n)), bool)
    if policy.state_size:
        feed["state"] = np.zeros((size, policy.state_size), np.float32)
    if policy.spec.residual:
        base = np.tile(_some_action(spaces.action), (size, 1))
        feed["base_action"] = _shaped(spaces.action, base)
    if policy.spec.bounds:
        ends = _some_bounds(spaces.action)
        for name, end in zip(("action_low", "action_high"), ends, strict=True):
            feed[name] = _shaped(spaces.action, np.tile(end, (size, 1)))
    for rows in obs:
        feed = feed | {"obs": rows.astype(flat_dtype(spaces.observation))}
        yield feed, (outputs := model(feed))
        feed = feed | {"state": outputs[1]} if policy.state_size else feed


def _play_model(model: Exported, policy: PolicyFile, obs: np.ndarray, masked: bool) -> np.ndarray:
    steps = play_model(model, policy, obs, masked)
    return np.array([outputs[0].reshape(obs.shape[1], -1) for _, outputs in steps], float)


def _play_policy(file: PolicyFile, obs: np.ndarray) -> np.ndarray:
    observation, action = file.spaces.observation, file.spaces.action
    baseline = maker_of(lambda _: action.unflatten(_some_action(action)))

    def bounds(obs: object) -> list[object]:
        return [action.unflatten(end) for end in _some_bounds(action)]

    policy = Policy._trained(
        file, 0, "", baseline=baseline, bounds=bounds if file.spec.bounds else None
    )

    def act(row: np.ndarray, place: int) -> np.ndarray:
        return action.flatten(policy.act(observation.unflatten(row), agent=str(place)))

    return np.array([[act(row, n) for n, row in enumerate(rows)] for rows in obs], float)


def _shaped(space: Space, rows: np.ndarray) -> np.ndarray:
    return space.unflatten(rows) if isinstance(space, Box) else rows


def _some_bounds(space: Space) -> list[np.ndarray]:
    return [_some_action(space, 0.25), _some_action(space, 0.8)]


def _some_action(space: Space, share: float = 0.3) -> np.ndarray:
    """In a baseline's place, whose code need not be here."""
    scale = action_scale(space)
    return scale.clipped(scale.low + share * scale.width).astype(space.flat_dtype)
