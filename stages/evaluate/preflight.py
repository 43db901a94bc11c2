"""Refusing evaluation settings that would fail, before any training."""

from collections.abc import Mapping

from ..config.model import Config
from ..envs.inspection import check_variant
from ..envs.simulator_process import SimulatorProcess
from ..envs.worker_pool import Workers
from ..spaces.definitions import Spaces
from ..user_code import find
from .video import FILMING, check_camera


def check_evaluation(workers: Workers, config: Config, spaces: Mapping[str, Spaces]) -> None:
    if config.evaluate.baseline:
        workers.call(_find_baseline, config)
    workers.code(config)  # from now on, a change of it ends the workers that have loaded it
    for name in config.evaluate.scenarios:
        workers.call(check_variant, config.in_scenario(name), spaces, f"evaluate.scenarios.{name}")
    if config.evaluate.video:
        workers.call(check_camera, config.with_arguments(FILMING), spaces)


def _find_baseline(process: SimulatorProcess, config: Config) -> None:
    find(config.evaluate.baseline or "", "evaluate.baseline")
