"""Asking the simulator which policies it needs. This runs in a worker process."""

from collections.abc import Mapping

from ...config.model import Config
from ...errors import InputError, TqcflowError
from ...model.build import build_spec
from ...notebook_code import describe_registration
from ...policy.acting import refuse_lasting_state
from ...policy.connectors import ActionPipeline
from ...policy.policy_file import PolicyFile
from ...policy.seen import LastAction
from ...spaces.definitions import Spaces
from ..adapters.time_step import Description, Simulator
from ..playing.hooks import Hooks
from ..playing.policy_mapping import map_policies
from .simulator_process import SimulatorProcess


def policy_spaces(process: SimulatorProcess, config: Config) -> dict[str, Spaces]:
    """Also refuses whatever of the config would fail beside this simulator."""
    description = process.simulator(config).description
    policies = map_policies(config, description.spaces).policies
    if config.rollout.hindsight and not description.has_goals:
        raise InputError(
            f"rollout.hindsight needs a goal environment, which {config.env.id} is not: one agent, "
            "Dict observations with achieved_goal and desired_goal, and a compute_reward method."
        )
    if config.policy.connectors:
        ActionPipeline.restore(config.policy.saved_connectors())  # it says how to register one
        for name, spaces in policies.items():
            refuse_lasting_state(PolicyFile.initial(config, name, spaces))
    if config.policy.max_change:
        for name, spaces in policies.items():
            LastAction(PolicyFile.initial(config, name, spaces))
    Hooks(config.rollout)
    if config.rollout.env_kwargs:
        # Only here, since the train stage's image has no Gymnasium.
        from ..adapters.make import refuse_doubtful_schedules

        refuse_doubtful_schedules(config)
    if config.policy.user_encoder or config.policy.residual or config.policy.bounds:
        for spaces in policies.values():
            build_spec(config, spaces)  # an encoder acts here, and so must be found here
    return policies


def variant(
    process: SimulatorProcess, config: Config, usual: Mapping[str, Spaces], key: str
) -> Simulator:
    """A simulator with other arguments, which the usual policies must be able to play.

    `key` is the setting that changed `config`'s arguments.
    """
    try:
        simulator = process.simulator(config)
    except TqcflowError as error:
        raise error.reworded(lambda cause: f"{key}: {cause}") from error
    found = map_policies(config, simulator.description.spaces).policies
    if found.keys() != usual.keys() or not all(found[name].fits(usual[name]) for name in usual):
        raise InputError(f"{key} gives the simulator other spaces, which no policy can play.")
    return simulator


def check_variant(
    process: SimulatorProcess, config: Config, usual: Mapping[str, Spaces], key: str
) -> None:
    variant(process, config, usual, key)


def check_ends(process: SimulatorProcess, config: Config, usual: Mapping[str, Spaces]) -> None:
    """The simulator must take all the low ends of `env.randomize`, and all the high ones."""
    whole = describe_simulator(process, config).whole_arguments
    for end in 0, 1:
        ends = config.env.randomize.items()
        arguments = {key: x[end] if key in whole else float(x[end]) for key, x in ends}
        variant(process, config.with_arguments(arguments), usual, "env.randomize")


def describe_simulator(process: SimulatorProcess, config: Config) -> Description:
    return process.simulator(config).description


def registration(process: SimulatorProcess, config: Config) -> str:
    return describe_registration(config.env.id)
