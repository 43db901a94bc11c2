"""Checking logged rows against a policy's spaces, and giving them our columns' types."""

from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from ..spaces.definitions import Box, Dict, Discrete, Space, Spaces
from ..spaces.masks import KEY, joint_mask
from .source import Options, Source

_SLACK = 1e-3  # of a bound's size, for values that were rounded when they were logged
_LARGEST = float(np.finfo(np.float32).max)


class Conformer:
    def __init__(self, source: Source, spaces: Spaces, options: Options, connectors: bool) -> None:
        self._source, self._spaces, self._units = source, spaces, options.actions
        if spaces.choices:
            return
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
        self._chunk, rows, count = chunk, SampleBatch(row=chunk["row"]), chunk.count
        space = self._spaces.observation
        for name in "obs", "new_obs":
            if name in chunk:
                # A simulator may leave its own bounds, and rollout stores that as it is.
                self._check(name, space, bounded=self._source.recorder != "tqcflow")
                rows[name] = chunk[name].astype(space.flat_dtype)
        if "rewards" in chunk:
            rows["rewards"] = rewards = chunk["rewards"]
            self._require("rewards", np.abs(rewards) <= _LARGEST, "is not a finite float32.")
        if "time" in chunk:
            rows["time"] = chunk["time"]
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
        action = self._spaces.action
        columns = self._choices(action) if isinstance(action, Discrete) else self._numbers(action)
        return SampleBatch(dict(rows.items()) | columns)

    def _numbers(self, space: Space) -> dict[str, np.ndarray]:
        normalized = self._units == "normalized"
        advice = " If the actions are normalised to [-1, 1], pass --actions normalized."
        self._check("actions", space, bounded=not normalized, advice=advice)
        (low, high, _), logged = _bounds(space), self._chunk["actions"]
        middle, reach = (high + low) / 2, (high - low) / 2
        policy_actions = logged if normalized else (logged - middle) / np.where(reach > 0, reach, 1)
        policy_actions = policy_actions.clip(-1, 1)
        actions = (middle + reach * policy_actions if normalized else logged).clip(low, high)
        return {
            "actions": actions.astype(space.flat_dtype),
            "policy_actions": policy_actions.astype("f4"),
        }

    def _choices(self, space: Discrete) -> dict[str, np.ndarray]:
        self._check("actions", space)
        actions = self._chunk["actions"].astype(np.int64)
        columns = {"actions": actions, "policy_actions": actions - space.start}
        columns = {name: x if space.shape else x[:, 0] for name, x in columns.items()}
        for prefix in "", "new_":
            if f"{prefix}obs" in self._chunk:
                columns[f"{prefix}{KEY}"] = self._masks(prefix, space)
        joint = np.ravel_multi_index(tuple((actions - space.start).T), space.n)
        allowed = columns[KEY][np.arange(len(actions)), joint]
        self._require("actions", allowed, f"is an action that the row's {KEY} forbids.")
        return columns

    def _masks(self, prefix: str, space: Discrete) -> np.ndarray:
        chunk, observation, name = self._chunk, self._spaces.observation, prefix + KEY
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

    def _check(self, name: str, space: Space, bounded: bool = True, advice: str = "") -> None:
        values = self._chunk[name]
        if values.shape[1] != space.size:
            problem = f"{name} has {values.shape[1]} values, but {space} has {space.size}."
            raise self._source.fault(self._chunk["row"][0], name, 0, problem)
        self._require(name, np.abs(values) <= _LARGEST, "is not a finite float32.")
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
        (*leaf.bounds(), np.zeros(leaf.size))
        if isinstance(leaf, Box)
        else (leaf.start, np.add(leaf.start, leaf.n) - 1, np.ones(leaf.size))
        for leaf in space.leaves()
    ]
    low, high, whole = np.concatenate(parts, axis=1)
    return low, high, whole.astype(bool)
