"""Bytes at paths below a run's address, on disk or through fsspec."""

import contextlib
import errno
import logging
import os
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from ..errors import InputError, StoreError, TqcflowError, UnreachableError

# S3 answers so while another write to the key is under way, and asks for a retry.
_PAST_CONFLICTS = Retrying(
    retry=retry_if_exception(lambda error: _s3_code(error) == "ConditionalRequestConflict"),
    stop=stop_after_attempt(7),
    wait=wait_exponential(0.05),
    reraise=True,
)
# Without these, a hung server takes minutes to fail.
_S3_CLIENT = {"connect_timeout": 5, "read_timeout": 30, "retries": {"max_attempts": 1}}
# These servers create an object only if it is absent. For the others, fsspec looks and then writes.
_ATOMIC_SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")


class Store(ABC):
    """Every write is all or nothing. A failure is a StoreError that names the address."""

    url: str

    def read(self, path: str) -> bytes | None:
        """The file's contents, or None if there is no such file."""
        with self._failing(f"read {path}"), contextlib.suppress(FileNotFoundError):
            return self._read(path)

    def names(self, folder: str, prefix: str = "") -> list[str]:
        """The names in a folder that start with `prefix`."""
        with self._failing(f"list {folder}/"), contextlib.suppress(FileNotFoundError):
            return sorted(name for name in self._names(folder, prefix) if name.startswith(prefix))
        return []

    def age(self, path: str) -> float:
        """Seconds since a file was written. One that is gone counts as new."""
        with self._failing(f"look at {path}"), contextlib.suppress(FileNotFoundError):
            return time.time() - self._modified(path)
        return 0.0

    def write(self, path: str, data: bytes) -> None:
        with self._failing(f"write {path}"):
            self._write(path, data, replace=True)

    def create(self, path: str, data: bytes) -> bool:
        """Write the file only if it does not exist. Of several writers, one gets True."""
        with self._failing(f"write {path}"):
            try:
                self._write(path, data, replace=False)
            except PermissionError:
                raise
            except OSError:
                # Servers refuse in different ways, and a lost reply can hide our own success.
                winner = self.read(path)
                if winner is None:
                    raise
                return winner == data
            return True

    def delete(self, path: str) -> None:
        with self._failing(f"delete {path}"), contextlib.suppress(FileNotFoundError):
            self._delete(path)

    def check(self) -> None:
        """Refuse an address that cannot hold a run. Leaves nothing behind."""
        path = f".probe-{uuid.uuid4().hex}"
        try:
            self.create(path, b"first")
            overwrites = self.create(path, b"second")
            self.delete(path)
        except StoreError as error:
            raise UnreachableError(str(error)) from error
        if overwrites:
            raise InputError(
                f"{self.url} ignores create-if-absent, so two writers could corrupt a run there. "
                "Use a store with conditional writes."
            )

    @contextlib.contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except TqcflowError:
            raise
        except Exception as error:  # botocore's errors share no base with the others
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            hopeless = isinstance(error, PermissionError | NotADirectoryError)
            kind = InputError if hopeless else StoreError
            raise kind(f"{self.url}: cannot {action}: {cause.rstrip('.')}.") from error

    @abstractmethod
    def _read(self, path: str) -> bytes: ...

    @abstractmethod
    def _names(self, folder: str, prefix: str) -> list[str]: ...

    @abstractmethod
    def _modified(self, path: str) -> float: ...

    @abstractmethod
    def _write(self, path: str, data: bytes, replace: bool) -> None: ...

    @abstractmethod
    def _delete(self, path: str) -> None: ...


class DiskStore(Store):
    def __init__(self, folder: str) -> None:
        self.url = os.path.abspath(os.path.expanduser(folder))
        self.root = Path(self.url)

    def check(self) -> None:
        new = [folder for folder in (self.root, *self.root.parents) if not os.path.exists(folder)]
        try:
            super().check()
        finally:
            for folder in new:
                with contextlib.suppress(OSError):
                    folder.rmdir()

    def _read(self, path: str) -> bytes:
        file = self.root / path
        try:
            return file.read_bytes()
        except FileNotFoundError:
            # NFS remembers that a name was missing, until its folder is opened again.
            with contextlib.suppress(PermissionError):  # Windows opens no folder
                os.close(os.open(file.parent, os.O_RDONLY))
            return file.read_bytes()

    def _names(self, folder: str, prefix: str) -> list[str]:
        return os.listdir(self.root / folder)

    def _modified(self, path: str) -> float:
        return (self.root / path).stat().st_mtime

    def _write(self, path: str, data: bytes, replace: bool) -> None:
        final = self.root / path
        temporary = final.with_name(f".{final.name}.{uuid.uuid4().hex}.tmp")
        try:
            file = temporary.open("xb")
        except FileNotFoundError:
            final.parent.mkdir(parents=True, exist_ok=True)
            _sync_folder(final.parent.parent)
            file = temporary.open("xb")
        try:
            with file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            (os.replace if replace else self._link)(temporary, final)
        finally:
            temporary.unlink(missing_ok=True)
        _sync_folder(final.parent)

    def _link(self, temporary: Path, final: Path) -> None:
        try:
            os.link(temporary, final)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            raise InputError(
                f"{self.url} is on a disk without hard links, which a run needs to commit safely. "
                "FAT, exFAT and many mounted buckets have none. Use another disk, or s3://."
            ) from error

    def _delete(self, path: str) -> None:
        (self.root / path).unlink()


def _sync_folder(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class RemoteStore(Store):
    def __init__(self, url: str) -> None:
        import fsspec

        scheme, _, location = url.partition("://")
        if re.match(r"[^/]*:.*@", location):
            raise InputError(
                f"the address {scheme}://… holds a password, which would be logged. "
                "Give credentials through the environment."
            )
        if "?" in location:
            raise InputError(
                f"the address {url.partition('?')[0]}?… has a query. A run is a folder, so give "
                "its address without one."
            )
        if not location.strip("/"):
            raise InputError(f"{url} names no bucket or folder.")
        if scheme.lower() in ("http", "https"):
            raise InputError(
                f"{url} is a web address. For an S3 server, write s3://BUCKET/FOLDER and put the "
                "server's address in AWS_ENDPOINT_URL."
            )
        self.url = f"{scheme.lower()}://{location.rstrip('/')}"
        try:
            aws = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
            if scheme.lower() in ("s3", "s3a"):
                self.fs = _s3(os.getpid(), aws)
                self.root = location.rstrip("/")
            else:
                self.fs, self.root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        except Exception as error:
            raise InputError(f"{url} is not an address that can be opened: {error}.") from error

    def check(self) -> None:
        scheme = self.url.partition("://")[0]
        if scheme not in _ATOMIC_SCHEMES:
            raise InputError(
                f"{scheme}:// has no atomic create-if-absent, so two writers could corrupt a run "
                f"at {self.url}. Copy the run to a folder, or to s3://, gs:// or az://."
            )
        super().check()

    def _read(self, path: str) -> bytes:
        with self._naming_a_missing_bucket():
            return self.fs.cat_file(f"{self.root}/{path}")

    def _names(self, folder: str, prefix: str) -> list[str]:
        place = f"{self.root}/{folder}".rstrip("/")
        paths = None
        if prefix and self.url.startswith("s3"):
            try:
                paths = self.fs.find(place, prefix=prefix)
            except OSError as error:
                # A directory bucket lists only by prefixes that end in a slash.
                if _s3_code(error) not in ("InvalidRequest", "InvalidArgument", "NotImplemented"):
                    raise
        if paths is None:
            paths = self.fs.ls(place, detail=False)
        return [path.rpartition("/")[2] for path in paths]

    def _modified(self, path: str) -> float:
        return self.fs.modified(f"{self.root}/{path}").timestamp()

    def _write(self, path: str, data: bytes, replace: bool) -> None:
        mode = "overwrite" if replace else "create"
        with self._naming_a_missing_bucket():
            # Not `fs.open`: it commits a partial object when an exception leaves its block.
            _PAST_CONFLICTS(self.fs.pipe_file, f"{self.root}/{path}", data, mode=mode)

    def _delete(self, path: str) -> None:
        self.fs.rm_file(f"{self.root}/{path}")

    @contextlib.contextmanager
    def _naming_a_missing_bucket(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            if _s3_code(error) != "NoSuchBucket":
                raise
            bucket = self.root.partition("/")[0]
            raise InputError(f"{self.url}: the bucket {bucket} does not exist.") from error


def _s3_code(error: BaseException) -> str | None:
    """The server's own name for the error that s3fs turned into an OSError."""
    return getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")


@cache
def _s3(process: int, settings: object) -> Any:
    """The client for this process and these credentials.

    It is kept for good, because a client that is garbage-collected makes asyncio log errors.
    """
    import s3fs

    options: Any = {"use_listings_cache": False, "skip_instance_cache": True}
    # With more concurrency, every read first asks for the file's size.
    fs = s3fs.S3FileSystem(config_kwargs=_S3_CLIENT, max_concurrency=1, **options)
    fs.retries = 2
    return fs


def open_store(address: str | Path) -> Store:
    url = str(address)
    if not url.strip():
        raise InputError("the run's address is empty.")
    if re.match(r"(s3a?|gcs|gs|az|abfs):(?!//)", url, re.IGNORECASE):
        raise InputError(f"{url} looks like a URL, which needs two slashes after the colon.")
    path = re.sub(r"^(file|local)://", "", url)
    return RemoteStore(url) if "://" in path else DiskStore(path)


def save_file(path: Path, data: bytes) -> None:
    """One of the user's own. All or nothing, since a server may be watching it."""
    if path.is_dir() or path.parts[0].endswith(":"):
        raise InputError(f"{path} cannot be written: it must be a file on this machine.")
    DiskStore(str(path.parent)).write(path.name, data)
    logging.getLogger("tqcflow").info("Wrote %s.", path)
