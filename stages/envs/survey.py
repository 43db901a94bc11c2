"""Asking the simulator which policies it needs, and with which spaces."""

from ..config.model import Config
from ..spaces import Spaces
from .episode import DEFAULT_POLICY
from .host import Host


def policy_spaces(host: Host, config: Config) -> dict[str, Spaces]:
    """This runs in a worker process."""
    (spaces,) = host.simulators(config, 1)[0].description.spaces.values()
    return {DEFAULT_POLICY: spaces}
