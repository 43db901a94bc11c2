"""Playing one episode for someone to watch. It writes nothing to the run."""

import base64
import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..config.model import Config
from ..envs.playing.scoring import Match, episodes, return_of
from ..envs.processes.inspection import describe_simulator, policy_spaces
from ..envs.processes.simulator_process import SimulatorProcess
from ..envs.processes.worker_pool import Workers
from ..errors import InputError
from ..policy.loading import policies_after
from ..store.files import save_file
from ..store.run import Run
from .video import FILMING, film
from .what_if import round_and_config

logger = logging.getLogger("tqcflow")


@dataclass(frozen=True)
class Playback:
    """One held-out episode. A notebook shows its video."""

    round: int
    length: int
    total_reward: float
    video: bytes | None = field(default=None, repr=False)
    """An MP4."""

    def __str__(self) -> str:
        played = f"Round {self.round} played {self.length:,} steps"
        return f"{played}, for a return of {self.total_reward:.5g}."

    def _repr_html_(self) -> str:
        if not self.video:
            return f"<p>{self}</p>"
        source = f"data:video/mp4;base64,{base64.b64encode(self.video).decode()}"
        return f'<video controls autoplay loop muted src="{source}"></video><p>{self}</p>'


def play(
    run: Run,
    workers: Workers,
    round: int | None,
    overrides: Mapping[str, Any],
    video: str | Path | None,
    otherwise: Literal["window", "film"],
) -> Playback:
    """Without a file for the `video`, it is shown as `otherwise` says, if the simulator can."""
    if video and Path(video).suffix.lower() != ".mp4":
        raise InputError(f"the video is an MP4, so {video} should end in .mp4.")
    number, config = round_and_config(run, round, overrides)
    workers.renew(config)
    spaces = workers.call(policy_spaces, config)
    run.check_spaces(spaces, only_to_play=True)
    match = Match(policies_after(run, number, config, spaces), range(1), "held-out")
    modes = workers.call(describe_simulator, config).render_modes
    footage = None
    if video:
        save_file(
            Path(video),
            footage := workers.call(film, config.with_arguments(FILMING), match, ()) or b"",
        )
    elif otherwise == "film" and "rgb_array" in modes:
        try:
            footage = workers.call(film, config.with_arguments(FILMING), match, ())
        except InputError as error:
            logger.warning("there is no video: %s", error)
    screen = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    window = not video and otherwise == "window" and screen and "human" in modes
    shown = config.with_arguments({"render_mode": "human"} if window else {})
    return Playback(number, *workers.call(_play, shown, match), footage)


def _play(process: SimulatorProcess, config: Config, match: Match) -> tuple[int, float]:
    (episode,) = episodes(process, config, match, ())
    return episode.length, return_of(episode, config.train.policies or match.policies)
