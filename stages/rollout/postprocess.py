"""From a finished episode to the rows that each policy stores."""

from collections.abc import Sequence

import numpy as np

from ..batches.sample_batch import SEED, SampleBatch, is_per_sequence
from ..config.model import RolloutConfig
from ..envs.adapters.time_step import LARGEST
from ..envs.playing.episode import Episode, followed_column
from ..envs.playing.hooks import Hooks
from ..errors import InputError, SimulatorOutputError
from ..policy.builtin_connectors import read_only
from ..spaces.definitions import to_numpy
from ..user_code import users_fault

_RESERVED = ("n_step_", "discounted_return", SEED)


def postprocess(
    episode: Episode,
    settings: RolloutConfig,
    hooks: Hooks,
    source: str,
    limited: Sequence[str] = (),
) -> dict[str, SampleBatch]:
    """The rows of each agent that is to be trained on, with their `train_rewards`.

    `limited` are keys of the info that the episode has followed.
    """
    originals = {}
    for agent in episode.get_agents():
        if (batch := episode.trajectory(agent)).count:
            batch["source"] = np.full(batch.count, source, object)
            for key in limited:
                batch[f"info_{key}"] = followed_column(episode, agent, key, batch.count)
            for key in (key for key in settings.info_columns if key not in limited):
                batch[f"info_{key}"] = _info_column(episode, agent, key)
            originals[agent] = SampleBatch({name: read_only(x) for name, x in batch.items()})

    results = {}
    for agent, original in originals.items():
        if not (episode.last_info_for(agent) or {}).get("training_enabled", True):
            continue
        others = {name: batch.copy() for name, batch in originals.items() if name != agent}
        batch = original.copy()
        batch["train_rewards"] = original["rewards"].copy()
        for name, postprocessor in hooks.postprocessors:
            with users_fault(f"episode {episode.id}: {name}"):
                returned = postprocessor(batch, others, episode)
            batch = batch if returned is None else returned
            _check(batch, original, f"episode {episode.id}, agent {agent!r}: {name}")
        hooks.notify("on_postprocess_trajectory", episode, agent, batch, others)
        _check(batch, original, f"episode {episode.id}, agent {agent!r}: a callback")
        results[agent] = batch
    return results


def _info_column(episode: Episode, agent: str, key: str) -> np.ndarray:
    """Numbers, flags, texts or arrays. A number is NaN, and a text null, where it is absent."""
    values = [to_numpy(info.get(key)) for info in episode.infos_for(agent)]
    sample = next((value for value in values if value is not None), 0.0)
    try:
        if isinstance(sample, str):
            return np.array([None if value is None else str(value) for value in values], object)
        blank = np.full(np.shape(sample), np.nan)
        return np.array([blank if value is None else value for value in values], np.float64)
    except Exception:
        raise InputError(
            f"rollout.info_columns: {key} in episode {episode.id} is {sample!r}. It must be a "
            "number, a flag, a text, or an array of one shape."
        ) from None


def _check(batch: object, original: SampleBatch, who: str) -> None:
    if not isinstance(batch, SampleBatch):
        raise InputError(f"{who} must return a SampleBatch or None, not {batch!r}.")
    for name, values in original.items():
        if name not in batch or not (batch[name] is values or _equal(batch[name], values)):
            raise InputError(
                f"{who} changed {name}, which records what happened. Shape train_rewards, or add "
                "a column of your own."
            )
    for name in batch.keys() - original.keys():
        values = batch[name]
        text = values.ndim == 1 and all(isinstance(value, str) for value in values[:1].tolist())
        reserved = name.startswith(_RESERVED) or is_per_sequence(name)
        if reserved or not (values.dtype.kind in "biuf" or text):
            raise InputError(f"{who} added {name}, which is reserved, or not numbers or texts.")
    rewards = dict(batch.items()).get("train_rewards")
    if rewards is None or rewards.ndim != 1 or rewards.dtype.kind not in "biuf":
        raise InputError(f"{who} must leave train_rewards with one number for each row.")
    if not (usable := np.abs(rewards.astype(float)) <= LARGEST).all():
        row = int(usable.argmin())
        raise SimulatorOutputError(f"{who} made column train_rewards {rewards[row]} at t = {row}.")
    batch["train_rewards"] = rewards.astype(np.float64)


def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")
