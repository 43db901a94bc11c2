"""Refusing evaluation settings that would fail, before any training. It runs in a worker."""

from ..config.model import Config
from ..envs.host import Host
from ..user_code import find
from .scoring import simulator_for
from .video import camera


def check_evaluation(host: Host, config: Config) -> None:
    if config.evaluate.baseline:
        find(config.evaluate.baseline, "evaluate.baseline")
    for scenario in config.evaluate.scenarios:
        simulator_for(host, config, scenario)
    if config.evaluate.video:
        camera(host, config)
