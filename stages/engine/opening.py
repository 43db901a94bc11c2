"""Opening a run for training, and working out the config to go on with."""

import logging
import re
import uuid
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from ..config.files import is_config_file
from ..config.given import Source, given_settings
from ..config.model import Config
from ..config.presets import preset_for
from ..config.resolve import built_in_values, refuse_unsafe_changes, resolve
from ..config.settings import Setting, field_of
from ..errors import InputError
from ..store.entries import Configured
from ..store.run import Run
from .warm_start import needs_origin, origin_settings

logger = logging.getLogger(__name__)


def open_run(
    source: Source | None,
    address: str | Path | None,
    overrides: Mapping[str, Any] | None = None,
    origin: str = "--set",
) -> tuple[Run, Config]:
    """The run at an address, which may be new, and the config to go on with. Commits nothing."""
    given = given_settings(source, overrides, origin)
    if address is None:
        address = new_folder(resolve(given).env.id)
    run = Run.for_writing(address)
    if not run.state.current and source is None and not given:
        raise InputError(f"there is no run at {run.url}. To start one, name a simulator or config.")
    # A run whose first rollout failed has nothing to stay true to, so a new source starts afresh.
    # With imports or a copied policy it adds to the stored config, unless it picks a preset.
    has_data = run.state.imports or run.state.start
    adds = has_data and all(each.key not in ("preset", "train.recipe") for each in given)
    stored = None
    run.from_file = _keys_of_whole_file(source)
    if run.state.current and (run.state.rounds or adds or source is None):
        given = [*_withdrawn(run.state.current, run.from_file, given), *given]
        config = resolve(given, stored := run.state.current.config)
        if run.state.rounds:
            refuse_unsafe_changes(run.config(), config)
        logger.info("Continuing %s, with its stored config.", run.url)
    else:
        config = resolve(given)
        preset, _ = preset_for(config.preset, config.env.id)
        logger.info("Using preset: %s. The recipe is %s.", preset or "none", config.train.recipe)
    if needs_origin(run, config):
        config = resolve([*given, *origin_settings(config, given)], stored)
    return run, config


def _keys_of_whole_file(source: Source | None) -> list[str] | None:
    """Of a file that names the simulator. One that does not only holds changes."""
    if not (isinstance(source, str | Path) and is_config_file(source)):
        return None
    keys = {field_of(each.key) for each in given_settings(source)}
    return sorted(keys) if "env.id" in keys else None


def _withdrawn(stored: Configured, keys: list[str] | None, given: list[Setting]) -> list[Setting]:
    """What the file gave before goes back to its default, so that deleting a line undoes it."""
    if keys is None or stored.from_file is None:  # formats 1 and 2 did not record it
        return []
    defaults = built_in_values(resolve([], stored.config), given)
    return [Setting(key, defaults[key], "no longer in the file") for key in stored.from_file]


def new_folder(env_id: str) -> Path:
    name = re.sub(r"[^\w.-]+", "-", env_id).strip("-.")
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    # The suffix keeps apart the runs of a sweep, which start within one second.
    return Path("runs", f"{stem}-{uuid.uuid4().hex[:4]}")
