"""Asking the simulator which policies it needs. This runs in a worker process."""

from ..config.model import Config
from ..errors import InputError, TqcflowError
from ..model.build import build_spec
from ..policy.connectors import ActionPipeline
from ..spaces.definitions import Spaces
from .hooks import Hooks
from .host import Host
from .identity import unwatched_links
from .policy_mapping import map_policies
from .time_step import Description


def policy_spaces(host: Host, config: Config) -> dict[str, Spaces]:
    """Also refuses whatever of the config would fail beside this simulator."""
    description = host.simulators(config, 1)[0].description
    policies = map_policies(config, description.spaces).policies
    if config.rollout.hindsight and not description.has_goals:
        raise InputError(
            f"rollout.hindsight needs a goal environment, which {config.env.id} is not: one agent, "
            "Dict observations with achieved_goal and desired_goal, and a compute_reward method."
        )
    ActionPipeline.restore(config.policy.saved_connectors())
    Hooks(config.rollout)
    if config.policy.user_encoder:
        for spaces in policies.values():
            build_spec(config, spaces)  # it acts here, and so must be found here
    return policies


def collecting_spaces(host: Host, config: Config, step: int) -> dict[str, Spaces]:
    """The simulator's own, once it is known that `rollout.env_kwargs` leave them playable."""
    spaces = policy_spaces(host, config)
    if config.rollout.env_kwargs:
        try:
            changed = policy_spaces(host, config.collecting_at(step))
        except TqcflowError as error:
            raise error.reworded(lambda cause: f"rollout.env_kwargs: {cause}") from error
        if changed.keys() != spaces.keys() or not all(changed[n].fits(spaces[n]) for n in spaces):
            raise InputError("rollout.env_kwargs give the simulator other spaces.")
    return spaces


def describe_simulator(host: Host, config: Config) -> Description:
    return host.simulators(config, 1)[0].description


def simulator_warnings(host: Host, config: Config) -> list[str]:
    links = [
        f"{folder} in env.files holds a link to a folder, whose changes this run does not notice. "
        "To hash it too, set env.follow_symlinks=true, which counts as one change."
        for folder in unwatched_links(config.env)
    ]
    return [*host.simulators(config, 1)[0].description.warnings, *links]
