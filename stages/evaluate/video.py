"""Filming an episode. This runs in a worker process."""

import io
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from typing import Any, cast

import numpy as np

from ..config.model import Config
from ..envs.adapters.time_step import RenderingSimulator
from ..envs.playing.scoring import Match, env_runner
from ..envs.processes.inspection import variant
from ..envs.processes.simulator_process import SimulatorProcess
from ..errors import InputError
from ..lazy import extra
from ..spaces.definitions import Spaces

FILMING = {"render_mode": "rgb_array"}
"""The arguments that `config` must have in these functions."""
_MAX_FRAMES, _WIDTH = 2000, 480


def check_camera(process: SimulatorProcess, config: Config, usual: Mapping[str, Spaces]) -> None:
    _camera(process, config, usual)


def _camera(
    process: SimulatorProcess, config: Config, usual: Mapping[str, Spaces]
) -> RenderingSimulator:
    extra("av", "video", "evaluate.video")
    simulator = variant(process, config, usual, "evaluate.video")
    if not simulator.description.frame_rate:
        raise InputError("evaluate.video needs a Gymnasium simulator.")
    return cast(RenderingSimulator, simulator)


def film(
    process: SimulatorProcess, config: Config, match: Match, skip: Collection[str]
) -> bytes | None:
    """An MP4 of the match, unless all of it is skipped. The same frames give the same bytes."""
    simulator = _camera(process, config, match.spaces)

    def frames() -> Iterator[np.ndarray]:
        for episode in env_runner(process, config, match, skip, simulator).steps():
            process.heartbeat.enter(episode.id, episode.seed, episode.length)
            frame = simulator.render()
            process.heartbeat.leave()
            if np.ndim(frame) != 3 or np.shape(frame)[2] != 3:
                raise InputError(f"evaluate.video: render gave {frame!r}, not an RGB image.")
            yield np.ascontiguousarray(frame, np.uint8)

    pictures = islice(frames(), _MAX_FRAMES)
    if (first := next(pictures, None)) is None:
        return None
    av = extra("av", "video", "evaluate.video")
    sink = io.BytesIO()
    with av.open(sink, "w", format="mp4", options={"fflags": "+bitexact"}) as container:
        options = {"crf": "28", "preset": "veryfast", "threads": "1"}
        stream: Any = container.add_stream("libx264", simulator.description.frame_rate, options)
        scale = min(_WIDTH / first.shape[1], 1)
        stream.height, stream.width = (max(int(n * scale) // 2 * 2, 2) for n in first.shape[:2])
        for picture in chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return sink.getvalue()
