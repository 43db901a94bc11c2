"""One episode of one or many agents, as it is played."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...errors import InputError, Place, SimulatorOutputError
from ...policy.builtin_connectors import writable
from ...policy.seen import GIVEN, Given
from ...spaces.definitions import to_numpy
from ..adapters.time_step import Stepped

DEFAULT_POLICY = "default"
EVERY_KEY = "*"
"""Among the keys that are followed, it stands for all that hold a number."""
_NUMBERS = (float, int, np.number, np.bool_)
PolicyMapping = Callable[[str, "Episode"], str]


@dataclass
class _Agent:
    """Row i goes from obs[i] to obs[i + 1]. Masks and infos go with obs."""

    index: int
    obs: list[Any] = field(default_factory=list)
    decisions: dict[str, Any] = field(default_factory=lambda: defaultdict(list))
    """By column, such as `actions`, a value for each row."""
    rewards: list[float] = field(default_factory=list)
    masks: list[np.ndarray] = field(default_factory=list)
    given: list[Given] = field(default_factory=list)
    """What a residual policy's baseline and `policy.bounds` made of each observation."""
    infos: list[Mapping[str, Any]] = field(default_factory=list)
    followed: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    """By key, each row with the number that its info had, or NaN. Row −1 is the reset's."""
    info: Mapping[str, Any] | None = None
    terminated: bool = False
    truncated: bool = False


class Episode:
    """What has happened so far. A single-agent task has one agent, with the policy "default"."""

    def __init__(
        self,
        id: str,
        policy_mapping: PolicyMapping = lambda agent, episode: DEFAULT_POLICY,
        policies: Collection[str] = (DEFAULT_POLICY,),
        *,
        env_id: int = 0,
        seed: int = 0,
        keep_infos: bool = False,
        followed: Collection[str] = (),
    ) -> None:
        self.id, self.env_id, self.seed = id, env_id, seed
        self.env_steps = self.agent_steps = 0
        self.total_reward = 0.0
        self.agent_rewards: dict[tuple[str, str], float] = defaultdict(float)
        self.reward_history: dict[str, list[float]] = defaultdict(list)
        # For callbacks. The first two reach the manifest: a number, and a list, by name.
        self.custom_metrics: dict[str, float] = {}
        self.hist_data: dict[str, list[float]] = defaultdict(list)
        self.user_data: dict[str, Any] = {}
        self.media: dict[str, Any] = {}
        self._keep_infos, self._over = keep_infos, False
        self._mapping, self._policies = policy_mapping, policies
        self._mapped: dict[str, str] = {}
        self._agents: dict[str, _Agent] = {}
        self._followed = followed
        self._not_numbers: dict[str, str] = {}

    @property
    def length(self) -> int:
        """The environment's steps."""
        return self.env_steps

    def place(self) -> str:
        """Where it stands, for messages."""
        return f"episode {self.id}, seed {self.seed}, step {self.env_steps}"

    def policy_for(self, agent: str, refresh: bool = False) -> str:
        """The mapping is asked once, and its answer kept for the episode."""
        if refresh or agent not in self._mapped:
            policy_id = self._mapping(agent, self)
            if policy_id not in self._policies:
                raise InputError(
                    f"env.policy_mapping gave agent {agent!r} the unknown policy {policy_id!r}. "
                    f"The policies are {', '.join(self._policies)}."
                )
            self._mapped[agent] = policy_id
        return self._mapped[agent]

    def agent_index(self, agent: str) -> int:
        """Agents are numbered from 0 as they appear."""
        return self._agent(agent).index

    def get_agents(self) -> list[str]:
        return list(self._agents)

    def has_init_obs(self, agent: str | None = None) -> bool:
        """Whether this agent, or any agent, has had an observation."""
        return any(a.obs for name, a in self._agents.items() if agent in (None, name))

    def is_terminated(self, agent: str) -> bool:
        return agent in self._agents and self._agents[agent].terminated

    def is_truncated(self, agent: str) -> bool:
        return agent in self._agents and self._agents[agent].truncated

    def is_done(self, agent: str | None = None) -> bool:
        """Whether this agent has finished, or the whole episode."""
        if agent is None:
            return self._over
        return self.is_terminated(agent) or self.is_truncated(agent)

    def last_info_for(self, agent: str) -> Mapping[str, Any] | None:
        return self._agents[agent].info if agent in self._agents else None

    def last_observation_for(self, agent: str) -> np.ndarray | None:
        """As a flat row."""
        return self._agents[agent].obs[-1] if self.has_init_obs(agent) else None

    def last_action_for(self, agent: str) -> Any:
        """As the column `actions` has it."""
        actions = self._agents[agent].decisions.get("actions", []) if agent in self._agents else []
        return actions[-1] if len(actions) else None

    def infos_for(self, agent: str) -> list[Mapping[str, Any]]:
        """The info that came with each row's `new_obs`, if infos are kept."""
        track = self._agent(agent)
        return [*track.infos[1:], {}][: len(track.rewards)] if self._keep_infos else []

    def record_observations(
        self,
        obs: Mapping[str, Any],
        infos: Mapping[str, Mapping[str, Any]] | None = None,
        masks: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """Take in what a reset gave. It is copied, because simulators reuse arrays."""
        infos, masks = infos or {}, masks or {}
        for name, value in obs.items():
            track = self._agent(name)
            track.obs.append(np.array(value))
            if name in masks:
                # A last observation often allows nothing, but its value still needs an action.
                track.masks.append(masks[name] | ~masks[name].any())
            if self._keep_infos:
                info = infos.get(name, {}).items()
                track.infos.append({key: writable(item) for key, item in info})
        for name, info in infos.items():
            self._agent(name).info = info

    def record_action(self, agent: str, **columns: Any) -> None:
        """Start a row from the agent's newest observation, with `actions` and other columns."""
        track = self._agent(agent)
        if self.is_done(agent) or len(track.obs) != len(track.rewards) + 1:
            raise SimulatorOutputError(
                f"agent {agent!r} of policy {self.policy_for(agent)!r} acts after its end, or "
                "without a new observation, so it has no single trajectory.",
                place_of(self),
            )
        for name, value in columns.items():
            track.decisions[name].append(value)
        track.rewards.append(0.0)
        self.agent_steps += 1

    def record_step(
        self,
        obs: Mapping[str, Any],
        rewards: Mapping[str, float],
        terminateds: Mapping[str, bool],
        truncateds: Mapping[str, bool],
        infos: Mapping[str, Mapping[str, Any]] | None = None,
        masks: Mapping[str, np.ndarray] | None = None,
        over: bool | None = None,
    ) -> None:
        """Take in one step of the environment. Rewards gather on an agent's newest row.

        Unless `over` says otherwise, the episode is over when all its agents are done.
        """
        self.env_steps += 1
        going = {name: value for name, value in obs.items() if not self.is_done(name)}
        self.record_observations(going, infos, masks)
        for name, info in (infos or {}).items() if self._followed else ():
            follow(self, name, len(self._agent(name).rewards) - 1, info)
        for name, reward in rewards.items():
            track = self._agent(name)
            self.total_reward += reward
            self.agent_rewards[name, self.policy_for(name)] += reward
            self.reward_history[name].append(reward)
            if track.rewards:
                track.rewards[-1] += reward
        for name, flag in terminateds.items():
            self._agent(name).terminated |= bool(flag)
        for name, flag in truncateds.items():
            self._agent(name).truncated |= bool(flag)
        self._over = all(map(self.is_done, self._agents)) if over is None else over

    def trajectory(self, agent: str) -> SampleBatch:
        """The agent's finished rows."""
        track = self._agent(agent)
        if self._over and track.rewards and not self.is_done(agent):
            raise SimulatorOutputError(
                f"the episode is over, but agent {agent!r} of policy "
                f"{self.policy_for(agent)!r} was neither terminated nor truncated.",
                place_of(self),
            )
        rows = min(len(track.rewards), len(track.obs) - (not self.is_done(agent)))
        if rows < 1:
            return SampleBatch()
        before_and_after = {}
        for name, values in (
            ("obs", track.obs),
            ("action_mask", track.masks),
            *zip(GIVEN, zip(*track.given, strict=True), strict=False),
        ):
            if values and values[0] is not None:
                # An agent may end without a last observation, and then its one before stands in.
                stacked = np.array([*values, values[-1]][: rows + 1])
                before_and_after |= {name: stacked[:-1], f"new_{name}": stacked[1:].copy()}
        last = np.arange(rows) == rows - 1
        labels = {"eps_id": self.id, "agent_id": agent, "policy_id": self.policy_for(agent)}
        return SampleBatch(
            {
                **before_and_after,
                **{name: values[:rows] for name, values in track.decisions.items()},
                "rewards": np.array(track.rewards[:rows], np.float64),
                "terminateds": last & track.terminated,
                "truncateds": last & track.truncated,
                "t": np.arange(rows, dtype=np.int32),
                **{name: np.full(rows, label, object) for name, label in labels.items()},
            }
        )

    def _agent(self, name: str) -> _Agent:
        if name not in self._agents:
            self._agents[name] = _Agent(len(self._agents))
        return self._agents[name]


def place_of(episode: Episode) -> Place:
    return Place(episode.id, episode.seed, episode.env_steps)


def given_of(episode: Episode, agent: str) -> list[Given]:
    return episode._agent(agent).given


def follow(episode: Episode, agent: str, row: int, info: Mapping[str, Any]) -> None:
    """Values are read at once, because a simulator may reuse its info."""
    keys = episode._followed
    if EVERY_KEY in keys:
        keys = {*keys, *(key for key, x in info.items() if isinstance(x, _NUMBERS))} - {EVERY_KEY}
    for key in keys:
        number = info_number(info[key]) if key in info else np.nan
        if number != number and key in info:
            episode._not_numbers.setdefault(key, describe_reading(info[key]))
        if row >= 0 or number == number:  # a reset need not give it
            episode._agent(agent).followed[key].append((row, number))


def followed(episode: Episode, key: str, with_reset: bool) -> list[np.ndarray]:
    """For each agent whose infos had this key, its value at each step."""
    found = []
    for track in episode._agents.values():
        values = np.array([x for row, x in track.followed.get(key, ()) if with_reset or row >= 0])
        if not np.isnan(values).all():
            found.append(values)
    return found


def followed_infos(episode: Episode, agent: str) -> dict[str, np.ndarray]:
    """By key, the numbers that the agent's steps gave."""
    each = episode._agent(agent).followed.items()
    return {str(key): np.array([x for row, x in rows if row >= 0]) for key, rows in each}


def unusable_reading(episode: Episode, key: str) -> str:
    """What its infos had in place of a number, for a message."""
    if key in episode._not_numbers:
        return episode._not_numbers[key]
    readings = (each for track in episode._agents.values() for each in track.followed.get(key, ()))
    return next(
        (f"nothing at step {row + 1}" for row, x in readings if not np.isfinite(x)), "nothing"
    )


def describe_reading(value: Any) -> str:
    shape = getattr(value, "shape", (len(value),) if isinstance(value, list | tuple) else ())
    return f"an array of shape {tuple(shape)}" if shape else f"{value!r:.60}"


def followed_column(episode: Episode, agent: str, key: str, rows: int) -> np.ndarray:
    """The value in each of an agent's rows, or NaN."""
    values = dict(episode._agent(agent).followed.get(key, ()))
    return np.array([values.get(row, np.nan) for row in range(rows)])


def info_number(value: Any) -> float:
    try:
        return float(value if isinstance(value, float) else np.asarray(to_numpy(value)).item())
    except Exception:
        return np.nan


def record_all_steps(
    episode: Episode, agent: str, steps: Sequence[Stepped], decisions: dict[str, np.ndarray]
) -> None:
    """What `record_action` and `record_step` do, for all the steps of an agent that plays alone."""
    track = episode._agent(agent)
    obs, masks, rewards, *_ = zip(*steps, strict=True)
    *_, track.terminated, track.truncated, track.info = steps[-1]
    track.obs += obs
    track.masks += [*masks[:-1], masks[-1] | ~masks[-1].any()] if track.masks else []
    track.decisions = decisions
    track.rewards = [*rewards]
    episode.env_steps = episode.agent_steps = len(steps)
    episode.total_reward = reduce(add, rewards, 0.0)  # `sum` rounds otherwise
    episode.agent_rewards[agent, episode.policy_for(agent)] = episode.total_reward
    episode.reward_history[agent] = [*rewards]
    episode._over = True


def actions_of(episode: Episode, agent: str) -> np.ndarray:
    """[steps, flat], as the simulator got them."""
    rows = episode._agent(agent).decisions.get("actions", ())
    return np.array(rows, float).reshape(len(rows), -1 if len(rows) else 0)


def observations_of(episode: Episode, agent: str, with_last: bool = False) -> np.ndarray:
    """[steps, flat]: those that it acted on, and if asked for, the one that ended its episode."""
    track = episode._agent(agent)
    return np.array(track.obs[: len(track.rewards) + with_last])
