"""Checking logged rows against a policy's spaces, and giving them our columns' types."""

from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from ..policy.batch_actions import ToEnvActions, to_policy_actions
from ..spaces.definitions import Dict, Discrete, Image, Space, Spaces
from ..spaces.masks import KEY, joint_mask
from .source import Options, Source

_SLACK = 1e-3  # of a bound's size, for values that were rounded when they were logged
_LARGEST = float(np.finfo(np.float32).max)


class Conformer:
    def __init__(self, source: Source, spaces: Spaces, options: Options, connectors: bool) -> None:
        self._source, self._spaces, self._units = source, spaces, options.actions
        # A simulator may leave its own bounds, and rollout stores that as it is.
        self._bounded = source.recorder != "tqcflow" and not options.monitored
        if not spaces.continuous_size:
            return
        if spaces.discrete and options.actions == "normalized":
            raise InputError("--actions normalized is not for actions that include a choice.")
        low, high, _ = _bounds(spaces.action)
        if connectors and options.actions != "normalized":
            raise InputError(
                "policy.connectors cannot be undone, so actions in the simulator's units cannot be "
                "imported. Log the policy's own output, and pass --actions normalized."
            )
        if source.recorder == "RLlib" and not options.actions:
            if (low != -1).any() or (high != 1).any():
                raise InputError(
                    f"{source.name} was recorded by RLlib, whose actions are normalised to [-1, 1] "
                    "unless that was switched off. Say which: --actions normalized or --actions env"
                )
            self._units = "normalized"  # the same, but RLlib records them unclipped

    def __call__(self, chunk: SampleBatch) -> SampleBatch:
        self._chunk = chunk
        rows = SampleBatch(row=chunk["row"])
        count = chunk.count
        space = self._spaces.observation
        for name in "obs", "new_obs":
            if name in chunk:
                self._check(name, space, self._bounded)
                rows[name] = chunk[name].astype(space.flat_dtype)
        if "rewards" in chunk:
            rows["rewards"] = rewards = chunk["rewards"]
            self._require("rewards", np.abs(rewards) <= _LARGEST, "is not a finite float32.")
        for name in chunk.keys() & {"time", "gap"}:
            rows[name] = chunk[name]
        for name in "terminateds", "truncateds":
            rows[name] = self._flags(name) if name in chunk else np.zeros(count, bool)
        if "t" in chunk:
            advice = "is no step's number. If the column is something else, pass --column t="
            self._require("t", chunk["t"] % 1 == 0, advice)
            rows["t"] = chunk["t"]
        if "eps_id" in chunk:
            self._require("eps_id", chunk["eps_id"].astype(bool), "is no episode's name.")
            rows["eps_id"] = chunk["eps_id"]
        agents = chunk["agent_id"] if "agent_id" in chunk else np.full(count, None)
        rows["agent_id"] = np.where(agents.astype(bool), agents, "agent")
        columns = self._actions(self._spaces.action)
        if choice := self._spaces.discrete:
            columns |= self._checked_masks(choice, columns["policy_actions"].reshape(count, -1))
        return SampleBatch(dict(rows.items()) | columns)

    def _actions(self, space: Space) -> dict[str, np.ndarray]:
        continuous = self._spaces.continuous_size
        logged = self._chunk["actions"]
        if continuous and self._units == "normalized":
            self._require_finite("actions", space)
            unit = logged.clip(-1, 1)
            return {"actions": ToEnvActions(space)(unit), "policy_actions": unit.astype("f4")}
        advice = " If the actions are normalised to [-1, 1], pass --actions normalized."
        self._check("actions", space, advice=advice if not self._spaces.discrete else "")
        actions = logged.clip(*_bounds(space)[:2]).astype(
            space.flat_dtype if continuous else np.int64
        )
        return {
            "actions": actions[:, 0]
            if isinstance(space, Discrete) and not space.shape
            else actions,
            "policy_actions": to_policy_actions(space, logged),
        }

    def _checked_masks(self, space: Discrete, policy_actions: np.ndarray) -> dict[str, np.ndarray]:
        columns = {}
        indices = policy_actions[:, self._spaces.continuous_size :].astype(np.int64)
        for prefix in "", "new_":
            if f"{prefix}obs" in self._chunk:
                columns[f"{prefix}{KEY}"] = self._masks(prefix, space)
        joint = np.ravel_multi_index(tuple(indices.T), space.n)
        allowed = columns[KEY][np.arange(len(indices)), joint]
        self._require("actions", allowed, f"is an action that the row's {KEY} forbids.")
        return columns

    def _masks(self, prefix: str, space: Discrete) -> np.ndarray:
        chunk = self._chunk
        observation = self._spaces.observation
        name = prefix + KEY
        if name in chunk:
            masks = self._flags(name)
            if masks.shape[1] != space.choices:
                problem = f"it has {masks.shape[1]} flags, and there are {space.choices} actions."
                raise self._source.fault(chunk["row"][0], name, 0, problem)
        elif isinstance(observation, Dict) and KEY in observation.spaces:
            flags = chunk[f"{prefix}obs"][:, observation.columns(KEY)] != 0
            kinds, which = np.unique(flags, axis=0, return_inverse=True)
            masks = np.array([joint_mask(space, kind) for kind in kinds])[which.ravel()]
        elif KEY in chunk:
            raise InputError(f"{self._source.name} has {KEY} and new_obs, but no {name}.")
        else:
            masks = np.ones((chunk.count, space.choices), bool)
        return masks | ~masks.any(axis=1, keepdims=True)

    def _flags(self, name: str) -> np.ndarray:
        self._require(name, np.isin(self._chunk[name], (0, 1)), "is neither true nor false.")
        return self._chunk[name].astype(bool)

    def _require_finite(self, name: str, space: Space) -> None:
        values = self._chunk[name]
        if values.shape[1] != space.size:
            problem = f"{name} has {values.shape[1]} values, but {space} has {space.size}."
            raise self._source.fault(self._chunk["row"][0], name, 0, problem)
        self._require(name, np.abs(values) <= _LARGEST, "is not a finite float32.")

    def _check(self, name: str, space: Space, bounded: bool = True, advice: str = "") -> None:
        self._require_finite(name, space)
        values = self._chunk[name]
        low, high, whole = _bounds(space)
        slack = np.where(whole, 0, _SLACK * np.minimum(high - low, np.maximum(-low, high)))
        slack = np.where(np.isfinite(slack), slack, _SLACK)
        inside = (values >= low - slack) & (values <= high + slack)
        valid = np.where(whole, inside & (values % 1 == 0), inside | (not bounded))
        self._require(name, valid, f"is not in {space}.{advice}")

    def _require(self, name: str, valid: np.ndarray, problem: str) -> None:
        if not valid.all():
            row, index = np.argwhere(~valid.reshape(len(valid), -1))[0]
            value = np.ravel(self._chunk[name][row])[index]
            shown = "an empty cell" if value is None else f"{value:.9g}"
            raise self._source.fault(
                self._chunk["row"].item(row), name, index, f"{shown} {problem}"
            )


def _bounds(space: Space) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each value of a flat row: the lowest, the highest, and whether it is a choice."""
    parts: Any = [
        (*leaf.bounds(), np.full(leaf.size, isinstance(leaf, Discrete | Image)))
        for leaf in space.leaves()
    ]
    low, high, whole = np.concatenate(parts, axis=1)
    return low, high, whole.astype(bool)
