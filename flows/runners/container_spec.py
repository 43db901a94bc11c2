"""What a stage's container gets: its limits, mounts, variables, network and GPUs."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from docker.types import DeviceRequest

from ...stages.config.model import Config
from ...stages.config.secrets import secret_names
from ...stages.config.values import size_in_bytes
from ...stages.errors import InputError
from ...stages.store.files import DiskStore, Store

RUN_MOUNT = "/run-data"
CACHE_VOLUME = "tqcflow-cache"
# These choose the arithmetic's code, so a container needs them to give the local digests.
_ARITHMETIC = ("OPENBLAS_", "NUMBA_CPU_", "NPY_DISABLE_CPU_FEATURES")
_AWS = re.compile(
    r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|.*REGION|ENDPOINT_URL.*|.*_CHECKSUM_.*)"
)
_CERTIFICATES = "/run/aws-ca-bundle.pem"
_CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")


def passed_variables(config: Config, stage: str, store: Store | None) -> dict[str, str]:
    for name in config.run_on.of(stage).env:
        if name not in os.environ:
            raise InputError(f"run_on.{stage}.env names {name}, but no such variable is set.")
    named = {*config.run_on.of(stage).env, *(secret_names(config) if stage != "train" else ())}
    s3 = store is not None and store.url.startswith("s3")
    return {
        name: value
        for name, value in os.environ.items()
        if name in named or name.startswith(_ARITHMETIC) or (s3 and _AWS.fullmatch(name))
    }


def secret_variables(config: Config, stage: str) -> list[str]:
    """Those whose values are masked in whatever the container says."""
    keys = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
    return [*keys, *secret_names(config), *config.run_on.of(stage).env]


def container_options(
    config: Config, stage: str, store: Store | None, engine: Mapping[str, Any]
) -> dict[str, Any]:
    """Arguments for `containers.create`. `engine` is its `info`; a preflight has no store."""
    placement = config.run_on.of(stage)
    options: dict[str, Any] = {
        "image": placement.image or f"tqcflow-{stage}",
        "environment": passed_variables(config, stage, store),
        "volumes": [_mount(stage, volume) for volume in placement.volumes],
        "network_mode": placement.network or ("host" if _on_loopback(store) else None),
    }
    if isinstance(store, DiskStore):
        # Under SELinux a container may only use files that are labelled as shared.
        label = ":z" if "selinux" in str(engine.get("SecurityOptions")) else ""
        options["volumes"].append(f"{store.url}:{RUN_MOUNT}{label}")
        # The files should belong to whoever runs the flow, which a rootless engine calls root.
        rootless = "rootless" in str(engine.get("SecurityOptions"))
        options["user"] = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        options["environment"].setdefault("USER", "tqcflow")  # older torch needs the uid's name
    if store and store.url.startswith("s3") and (bundle := os.environ.get("AWS_CA_BUNDLE")):
        options["volumes"].append(f"{os.path.abspath(bundle)}:{_CERTIFICATES}:ro")
        options["environment"]["AWS_CA_BUNDLE"] = _CERTIFICATES
    if placement.cpus:
        options |= {"cpu_period": 100_000, "cpu_quota": round(placement.cpus * 100_000)}
    if placement.memory:
        limit = size_in_bytes(placement.memory)
        options |= {"mem_limit": limit, "memswap_limit": limit}
    if stage == "train":
        if not any(volume.split(":")[1] == "/cache" for volume in options["volumes"]):
            options["volumes"].append(f"{CACHE_VOLUME}:/cache")
        if gpus := _gpus(config, engine):
            options["device_requests"] = [_request(gpus, engine)]
        if config.train.data_parallel > 1:
            options["shm_size"] = "1g"  # NCCL needs more than the default of 64 MB
    return options


def _request(gpus: int, engine: Mapping[str, Any]) -> DeviceRequest:
    """Podman ignores any request but one by the Container Device Interface's names."""
    if not _is_podman(engine):
        return DeviceRequest(count=gpus, capabilities=[["gpu"]])
    if re.match(r"[1-4]\.", version := str(engine.get("ServerVersion"))):
        raise InputError(
            f"run_on.train.gpus asks for a GPU, and the API of Podman {version} ignores that. "
            "Upgrade Podman, or set train.device=cpu."
        )
    names = ["all"] if gpus < 0 else range(gpus)
    return DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={name}" for name in names])


def _is_podman(engine: Mapping[str, Any]) -> bool:
    return "podman" in str(engine.get("Version")).lower()


def _gpus(config: Config, engine: Mapping[str, Any]) -> int:
    """−1 is all of them."""
    gpus, device = config.run_on.train.gpus, config.train.device
    if gpus == "auto":
        offered = "nvidia" in f"{engine.get('Runtimes')} {engine.get('DiscoveredDevices')}"
        if _is_podman(engine):  # which lists none, and reads these files
            offered = any(any(Path(folder).glob("*nvidia*")) for folder in _CDI_FOLDERS)
        return -1 if device.startswith("cuda") or (device == "auto" and offered) else 0
    return -1 if gpus == "all" else gpus


def _mount(stage: str, volume: str) -> str:
    source, _, rest = volume.partition(":")
    if not source.startswith(("/", ".", "~")):
        return volume
    path = Path(source).expanduser().resolve()
    if not path.exists():  # the engine would make an empty folder there
        raise InputError(f"run_on.{stage}.volumes names {path}, which does not exist.")
    return f"{path}:{rest}"


def _on_loopback(store: Store | None) -> bool:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
    host = urlparse(endpoint).hostname or ""
    local = host in ("localhost", "::1") or host.startswith("127.")
    return local and store is not None and store.url.startswith("s3")
