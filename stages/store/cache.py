"""Copies of a remote run's sample files, for a train stage that starts cold in every round."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from ..config.model import fingerprint
from ..errors import TqcflowError
from .entries import File
from .files import DiskStore, Store


class SampleCache:
    """It lives in the folder that TQCFLOW_CACHE names, if any. Losing it only costs downloads."""

    def __init__(self, store: Store) -> None:
        folder = os.environ.get("TQCFLOW_CACHE")
        wanted = folder and not isinstance(store, DiskStore)
        self._disk = DiskStore(f"{folder}/{fingerprint(store.url)}") if wanted else None

    def get(self, file: File) -> bytes | None:
        if self._disk and file.path.startswith("samples/"):
            with contextlib.suppress(TqcflowError):
                data = self._disk.read(file.path)
                return data if data and file.matches(data) else None
        return None

    def put(self, file: File, data: bytes) -> None:
        if self._disk and file.path.startswith("samples/"):
            with contextlib.suppress(TqcflowError):
                self._disk.write(file.path, data)

    def keep_only(self, files: Iterable[File]) -> None:
        """Drop the files that have left the replays."""
        if not self._disk:
            return
        names = {Path(file.path).name for file in files}
        for path in Path(self._disk.url).glob("samples/[0-9]*"):
            if path.name not in names:
                with contextlib.suppress(OSError):
                    path.unlink()
