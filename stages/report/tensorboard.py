"""A run's points as one file of TensorBoard events."""

import os
import re
import struct
from importlib import import_module
from pathlib import Path

from ..errors import InputError
from ..lazy import extra
from ..store.files import DiskStore
from ..store.run import Run
from .points import TrackedMetrics, points_from, tracked_name

_FILE = "events.out.tfevents.0.tqcflow"


class TensorBoard:
    """The log decides every byte of the file. So whatever of it is there tells what is missing."""

    def __init__(self, folder: str | Path) -> None:
        require_folder(folder)
        extra("tensorboardX", "tensorboard", "TensorBoard output")
        self._folder = Path(folder).expanduser()
        self._settled = 0
        self._offset = 0

    def catch_up(self, run: Run) -> None:
        state = run.state
        path = self._folder / tracked_name(run.url) / _FILE
        if not path.exists() or path.stat().st_size < self._offset:
            self._settled = self._offset = 0
            DiskStore(str(path.parent)).write(_FILE, b"")
            for older in path.parent.glob("events.out.tfevents.*.*.tqcflow"):  # the first release's
                older.unlink()
        records = [(x.place[0], _record(x)) for x in points_from(state, self._settled + 1)]
        wanted = b"".join(record for _, record in records)
        with path.open("r+b") as file:
            file.seek(self._offset)
            found = file.read()
            if not wanted.startswith(found):  # a rerun has changed a round
                file.truncate(self._offset)
                found = b""
            os.pwrite(file.fileno(), wanted[len(found) :], self._offset + len(found))
        self._settled = max(state.last_trained - 1, self._settled)
        self._offset += sum(len(record) for number, record in records if number <= self._settled)


def require_folder(folder: str | Path) -> None:
    if re.match(r"\w{2,}:/", str(folder)):
        raise InputError(
            f"TensorBoard's events are appended to a file, so {folder} must be a local folder."
        )


def _record(points: TrackedMetrics) -> bytes:
    event = import_module("tensorboardX.proto.event_pb2").Event(
        wall_time=points.time, step=points.step
    )
    for name, value in points.metrics.items():
        event.summary.value.add(tag=name, simple_value=value)
    checksum = import_module("tensorboardX.record_writer").masked_crc32c
    data = event.SerializeToString()
    return b"".join(
        x + struct.pack("<I", checksum(x)) for x in (struct.pack("<Q", len(data)), data)
    )
