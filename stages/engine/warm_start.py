"""Storing a config in a run, and with it the policies that `start_from` names."""

import logging
from collections.abc import Mapping, Sequence

from ..config.conflicts import NO_LOGS_WITH_BOUNDS, NO_LOGS_WITH_RESIDUAL
from ..config.model import Config
from ..config.settings import Setting, located
from ..errors import InputError
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Spaces
from ..store.entries import File, Started
from ..store.run import Run
from ..warm_start.earlier_run import EarlierRun
from ..warm_start.origin import Origin
from ..warm_start.sb3 import SB3Model

logger = logging.getLogger("tqcflow")


def needs_origin(run: Run, config: Config) -> bool:
    """Whether the config names a source, and the run has not copied it yet."""
    start = run.state.start
    copied = bool(run.state.rounds) or (start is not None and start.config == config.digest())
    return config.source is not None and not copied


def open_origin(config: Config) -> Origin:
    address = config.source or ""
    if address.lower().endswith(".zip"):
        return SB3Model(address, config.start_statistics)
    return EarlierRun(address)


def origin_settings(config: Config, given: Sequence[Setting]) -> list[Setting]:
    """What the source fixes. It is an error to have given another value."""
    origin = open_origin(config)
    encoder = origin.settings["policy.encoder"]
    if ":" in encoder and config.policy.encoder != encoder:
        raise InputError(
            f"start_from {origin.name} needs the code of {encoder}. To consent to importing it, "
            "name it in policy.encoder."
        )
    for each in given:
        fixed = origin.settings.get(each.key, each.value)
        if each.value != fixed and (each.key, each.value) != ("policy.history", "auto"):
            message = f"{each.key} cannot be {each.value}: start_from {origin.name} has {fixed}."
            raise InputError(located(each.origin, message))
    return [Setting(key, value, "start_from") for key, value in origin.settings.items()]


def begin(run: Run, config: Config, spaces: Mapping[str, Spaces]) -> None:
    """Make this the config of the rounds to come. `spaces` are the simulator's."""
    if config.policy.residual and run.state.imports:
        raise InputError(NO_LOGS_WITH_RESIDUAL)
    if config.policy.bounds and run.state.imports:
        raise InputError(NO_LOGS_WITH_BOUNDS)
    if needs_origin(run, config):
        entry, contents = _copy(run, config, spaces)
        run.configure(config)
        for file, data in contents.items():
            run.save(file, data)
        run.log.commit(lambda state: entry if needs_origin(run, config) else None)
    else:
        run.configure(config)
        _restore(run)


def _copy(
    run: Run, config: Config, spaces: Mapping[str, Spaces]
) -> tuple[Started, dict[File, bytes]]:
    origin, contents = open_origin(config), {}
    origin.require_spaces(spaces, config.env.id)
    files: dict[str, dict[str, File]] = {"policy": {}, "learner": {}}
    for name, each in spaces.items():
        blank = PolicyFile.initial(config, name, each, origin.sees_last_action(name))
        policy = origin.policy(name, blank)
        for part, copied in ("policy", policy), ("learner", origin.learner(name, policy)):
            if copied:
                data = copied.to_bytes()
                stem = f"checkpoints/000000-start-{name}-{part}"
                files[part][name] = file = File.of(data, stem, ".safetensors")
                contents[file] = data
    entry = Started(
        config=config.digest(),
        spaces=dict(spaces),
        policies=files["policy"],
        learners=files["learner"],
    )
    return entry, contents


def _restore(run: Run) -> None:
    """Copy lost files again. Only round 1 needs them, so a later round goes on if that fails."""
    start = run.state.start
    lost = (
        [x for x in start.files() if not x.matches(run.store.read(x.path) or b"")] if start else []
    )
    if not (start and lost):
        return
    try:
        _, contents = _copy(run, run.config(start.config), start.spaces)
    except InputError as error:
        logger.warning("%s is damaged, and cannot be copied again: %s", lost[0].path, error)
        return
    for file in lost:
        if file in contents:
            run.save(file, contents[file])
        else:
            logger.warning("%s is damaged, and start_from has changed since.", file.path)
