"""Which policy plays which agent, and so which policies a run has."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from ...config.model import Config
from ...config.values import POLICY_ID
from ...errors import InputError
from ...spaces.definitions import Spaces
from ...user_code import find, users_fault
from .episode import DEFAULT_POLICY, Episode, PolicyMapping


@dataclass(frozen=True)
class AgentPolicies:
    agents: dict[str, Spaces]
    policies: dict[str, Spaces]
    mapping: PolicyMapping

    def policy_for(self, agent: str, episode: Episode) -> str:
        """The mapping's answer, if that policy fits the agent."""
        name = self.mapping(agent, episode)
        if self.policies.get(name, self.agents[agent]) != self.agents[agent]:
            raise InputError(
                f"agent {agent!r} has {self.agents[agent]}, but its policy {name!r} has "
                f"{self.policies[name]}. Give it a policy of its own in env.policy_mapping."
            )
        return name


def map_policies(config: Config, agents: dict[str, Spaces]) -> AgentPolicies:
    """Refuses a mapping or a setting that does not fit the agents."""
    mapping = _mapping(config, agents)
    policies: dict[str, Spaces] = {}
    for name, agent in config.env.policies.items():
        if agent not in agents:
            raise InputError(
                f"env.policies names the agent {agent!r}. There are {', '.join(agents)}."
            )
        policies[name] = agents[agent]
    agent_policies = AgentPolicies(agents, policies, mapping)
    for agent, spaces in agents.items():
        name = agent_policies.policy_for(agent, Episode("check"))
        if not isinstance(name, str) or not re.fullmatch(POLICY_ID, name):
            raise InputError(
                f"env.policy_mapping gave agent {agent!r} the policy {name!r}. A policy's id is "
                "made of letters, digits, _ and -."
            )
        policies.setdefault(name, spaces)

    for name in config.train.policies or ():
        if name not in policies:
            raise InputError(f"train.policies names {name!r}. There are {', '.join(policies)}.")
    entropy = config.train.target_entropy
    for name, spaces in policies.items():
        if not spaces.continuous_size and entropy != "auto" and entropy >= math.log(spaces.choices):
            raise InputError(
                f"train.target_entropy is {entropy}, which policy {name!r} can never exceed: "
                f"its {spaces.choices} actions allow at most {math.log(spaces.choices):.4f}."
            )
    return AgentPolicies(agents, dict(sorted(policies.items())), mapping)


def _mapping(config: Config, agents: Mapping[str, Spaces]) -> PolicyMapping:
    given = config.env.policy_mapping
    if isinstance(given, str):
        return partial(_ask, find(given, "env.policy_mapping"))
    table = {"*": DEFAULT_POLICY} if given is None else given
    for pattern in table:
        if pattern not in agents and not any(fnmatchcase(agent, pattern) for agent in agents):
            raise InputError(
                f"env.policy_mapping: {pattern!r} matches none of {', '.join(agents)}."
            )
    chosen = {}
    for agent in agents:
        keys = [agent] if agent in table else [key for key in table if fnmatchcase(agent, key)]
        if not keys:
            raise InputError(f"env.policy_mapping gives agent {agent!r} no policy.")
        # The longest pattern is the most specific, whatever order a table was stored in.
        chosen[agent] = table[max(keys, key=lambda key: (len(key), key))].replace("{agent}", agent)
    return lambda agent, episode: chosen[agent]


def _ask(mapping: PolicyMapping, agent: str, episode: Episode) -> str:
    with users_fault("env.policy_mapping"):
        return mapping(agent, episode)
