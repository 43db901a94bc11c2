"""An episode's signals in a few numbers, as the evidence keeps them and as a log gives them."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from ...config.model import Config
from ...spaces.definitions import Spaces
from ...spaces.names import observed_names
from ...store.results import Profile
from .episode import Episode, actions_of, followed_infos, observations_of

PROFILED = 150
"""So many episodes of a confirmation are profiled, if they have no more signals than this."""
_COMPARED = 60  # signals


def signals(spaces: Spaces, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[steps, signals], from flat rows."""
    numbers = obs[:, spaces.observation.number_columns]
    return np.hstack([numbers, actions.reshape(len(obs), -1)], dtype=float)


def signal_count(spaces: Spaces) -> int:
    return spaces.observation.without_images.size + spaces.action.size


def profile(
    episode: int, policy: str, values: np.ndarray, reward: float, inside: np.ndarray
) -> Profile:
    """`values` are `signals`, and `inside` says which values of each observation were in range."""
    # Masked arrays are slow, and only a log has missing readings.
    readings = values if np.isfinite(values).all() else np.ma.masked_invalid(values)
    means, deviations = (
        [float(f"{x:.7g}") for x in np.ma.filled(each, np.nan)]
        for each in (readings.mean(axis=0), readings.std(axis=0))
    )
    return Profile(
        episode=episode,
        policy=policy,
        length=len(values),
        reward=reward,
        out_of_range=float(1 - inside.all(axis=1).mean()),
        means=means,
        deviations=deviations,
    )


def scored_agent(episode: Episode, config: Config, spaces: Mapping[str, Spaces]) -> str | None:
    """The first one that has acted."""
    scored = config.train.policies or spaces
    agents = (x for x in episode.get_agents() if episode.policy_for(x) in scored)
    return next((x for x in agents if len(actions_of(episode, x))), None)


def named_observations(obs: np.ndarray, spaces: Spaces) -> dict[str, np.ndarray]:
    """Each column of flat rows, under the name that a limit on it has."""
    numbers = spaces.observation.number_columns
    names = observed_names(spaces.observation)
    return {f"obs_{name}": obs[:, n] for name, n in zip(names, numbers, strict=True)}


def summarized(
    episode: Episode, config: Config, spaces: Mapping[str, Spaces]
) -> dict[str, tuple[float, float, float, float]]:
    """What `Signals` holds."""
    if (agent := scored_agent(episode, config, spaces)) is None:
        return {}
    steps = {f"info_{key}": x for key, x in sorted(followed_infos(episode, agent).items())}
    obs = observations_of(episode, agent, with_last=True)
    steps |= named_observations(obs, spaces[episode.policy_for(agent)])
    found = {}
    for name, values in islice(steps.items(), _COMPARED):
        if len(known := values[np.isfinite(values)].astype(float)):
            metrics = known.mean(), known.min(), known.max(), known[-1]
            found[name] = tuple(float(f"{x:.7g}") for x in metrics)
    return found
