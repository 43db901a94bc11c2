from types import SimpleNamespace

import pytest
from runs import tiny

from tqcflow.flows.runners import container_spec
from tqcflow.flows.runners.container_spec import container_options
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.files import open_store

GPU_HOST = {"Runtimes": {"runc": {}, "nvidia": {}}}


@pytest.mark.parametrize(
    ("stage", "device", "gpus", "engine", "asked"),
    [
        ("train", "auto", "auto", GPU_HOST, [-1]),
        ("train", "auto", "auto", {}, []),
        ("train", "cpu", "auto", GPU_HOST, []),
        ("train", "cuda", "auto", {}, [-1]),
        ("train", "auto", 2, {}, [2]),
        ("rollout", "cuda", "all", GPU_HOST, []),
        ("evaluate", "cuda", "all", GPU_HOST, []),
    ],
)
def test_only_train_asks_for_a_gpu(stage, device, gpus, engine, asked):
    config = tiny().training(device=device).resources("train", gpus=gpus)
    requests = container_options(config, stage, None, engine).get("device_requests", [])
    assert [request["Count"] for request in requests] == asked


def test_a_container_gets_only_the_variables_that_it_needs(monkeypatch, run):
    for name in "PLANT_TOKEN", "LICENCE", "UNRELATED":
        monkeypatch.setenv(name, "value")
    config = tiny(token="${PLANT_TOKEN}").resources("rollout", env=["LICENCE"])
    watched = {"PLANT_TOKEN", "LICENCE", "UNRELATED", "AWS_SECRET_ACCESS_KEY"}

    def passed(stage, address):
        return watched & set(
            container_options(config, stage, open_store(address), {})["environment"]
        )

    assert passed("rollout", run) == {"PLANT_TOKEN", "LICENCE"}
    assert passed("train", "s3://bucket/run") == {"AWS_SECRET_ACCESS_KEY"}


def test_limits_and_mounts(tmp_path, run):
    config = tiny().resources(
        "rollout", cpus=1.5, memory="2 GiB", volumes=[".:/app:ro", "data:/data"]
    )
    options = container_options(
        config, "rollout", open_store(run), {"SecurityOptions": ["name=rootless"]}
    )
    assert (options["cpu_quota"], options["mem_limit"], options["user"]) == (150_000, 2**31, "0:0")
    assert options["volumes"] == [f"{tmp_path}:/app:ro", "data:/data", f"{run}:/run-data"]
    with pytest.raises(InputError, match="gone, which does not exist"):
        container_options(config.resources("rollout", volumes=["./gone:/app"]), "rollout", None, {})


def test_podman_is_asked_by_cdi_names_and_nccl_gets_shared_memory(run):
    config = tiny().training(data_parallel=2).resources("train", gpus=2)
    options = container_options(config, "train", open_store(run), {"Version": "Podman Engine"})
    (request,) = options["device_requests"]
    assert (request["Driver"], request["DeviceIDs"]) == (
        "cdi",
        ["nvidia.com/gpu=0", "nvidia.com/gpu=1"],
    )
    assert (options["shm_size"], options["environment"]["USER"]) == ("1g", "tqcflow")


def test_podman_finds_its_gpus_by_their_files_and_version_4_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(container_spec, "_CDI_FOLDERS", [tmp_path])
    podman = {"Version": "Podman Engine", "ServerVersion": "5.4.2"}
    assert "device_requests" not in container_options(tiny(), "train", None, podman)
    (tmp_path / "nvidia.yaml").touch()
    assert container_options(tiny(), "train", None, podman)["device_requests"]
    with pytest.raises(InputError, match=r"asks for a GPU, and the API of Podman 4.9.3 ignores"):
        container_options(tiny(), "train", None, podman | {"ServerVersion": "4.9.3"})


def test_selinux_certificates_and_checksums(monkeypatch, run):
    enforcing = {"SecurityOptions": ["name=selinux"]}
    assert container_options(tiny(), "rollout", open_store(run), enforcing)["volumes"] == [
        f"{run}:/run-data:z"
    ]
    monkeypatch.setenv("AWS_CA_BUNDLE", "/etc/plant.pem")
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    options = container_options(tiny(), "rollout", SimpleNamespace(url="s3://bucket/run"), {})
    assert options["volumes"] == [f"/etc/plant.pem:{options['environment']['AWS_CA_BUNDLE']}:ro"]
    assert options["environment"]["AWS_REQUEST_CHECKSUM_CALCULATION"] == "when_required"
