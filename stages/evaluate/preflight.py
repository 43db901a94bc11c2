"""Testing what the verdict will assume, and refusing what would fail, before any training."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager

from ..config.model import Config
from ..config.proof import refuse_too_few_cases
from ..envs.adapters.cases import load_cases
from ..envs.playing.metrics import EpisodeMetrics
from ..envs.processes.inspection import check_variant
from ..envs.processes.worker_pool import Workers
from ..errors import InputError, SimulatorError
from ..spaces.definitions import Spaces
from .baseline_checks import check_clock, try_baseline
from .simulator_checks import beginning, check_effects, check_readings, differ, try_seeding
from .video import FILMING, check_camera

logger = logging.getLogger("tqcflow")


def check_simulator(
    workers: Workers, config: Config, spaces: Mapping[str, Spaces], stored_limits: Collection[str]
) -> None:
    """`stored_limits` are those that the run already has without `of`."""
    EpisodeMetrics(config, spaces)
    if cases := load_cases(config.env):
        refuse_too_few_cases(config.evaluate, len(cases.test))
    if any(name.startswith("info_") for name in config.evaluate.limits):
        with _unless_it_fails():
            workers.call(check_readings, config, stored_limits)
    if config.evaluate.has_rules or config.env.varies:
        with _unless_it_fails():
            _check_seeding(workers, config)
    if config.env.varies:
        with _unless_it_fails():
            workers.call(check_effects, config)


def check_evaluation(workers: Workers, config: Config, spaces: Mapping[str, Spaces]) -> None:
    """It needs what only evaluate's image may have."""
    workers.code(config)  # from now on, a change of it ends the workers that have loaded it
    if config.evaluate.baseline:
        with _unless_it_fails():
            if record := workers.call(try_baseline, config):
                with closing(Workers()) as apart:
                    apart.call(check_clock, config, record)
    for name in config.evaluate.scenarios:
        workers.call(check_variant, config.in_scenario(name), spaces, f"evaluate.scenarios.{name}")
    if config.evaluate.video:
        workers.call(check_camera, config.with_arguments(FILMING), spaces)


def _check_seeding(workers: Workers, config: Config) -> None:
    """A simulator that never repeats is sound. One that starts over with each process is not."""
    seeding, steps = workers.call(try_seeding, config)
    if seeding == "constant" and not config.env.varies:
        logger.warning(
            "every seed that was tried began the same episode. Copies are no evidence, so a round "
            "may be promoted, but not called fit. Draw from self.np_random, or set env.cases or "
            "env.randomize."
        )
    if seeding != "differs":
        return
    workers.release()  # it may hold the only licence
    beginnings = []
    for _ in range(2):
        with closing(Workers()) as apart:
            beginnings.append(apart.call(beginning, config, steps, math.inf))
    if not differ(*beginnings):
        raise InputError(
            f"the episodes of {config.env.id} do not follow from their seed: the same seed gave "
            "another episode once the simulator had been used, and each new one replays its "
            "beginning. Scores would meet the same few episodes again and again. Let reset clear "
            "all state, and draw from self.np_random after super().reset(seed=seed), not from a "
            "generator or counter of your own. To go through days of data, list them in env.cases."
        )


@contextmanager
def _unless_it_fails() -> Iterator[None]:
    """A failed episode shows nothing. Training reports it, or skips it if it may."""
    try:
        yield
    except SimulatorError as error:
        if not error.place:
            raise
