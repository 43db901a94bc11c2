"""What `test_kubernetes.py` runs inside its network namespace. The test stands in for a kubelet."""

import base64
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from runs import TQCFLOW, digests, flow_runs, logs, saved, tiny, train
from servers import program, running, wait_for

MANIFESTS = Path(__file__).parents[2] / "containers/kubernetes"
# The server has a cancelled run's Job deleted after this time, which is by default five minutes.
os.environ["PREFECT_SERVER_SERVICES_CANCELLATION_CLEANUP_CANCELLING_TIMEOUT_SECONDS"] = "10"
TOOLS = Path(sys.executable).parent


def kubeconfig(name, token):
    cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": str(Path("certs/apiserver.crt").absolute())}  # fmt: skip
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        "current-context": "test",
    }
    Path(name).write_text(json.dumps(config))
    return str(Path(name).absolute())


def kubectl(*arguments, user="admin", check=True):
    command = [program("kubectl"), f"--kubeconfig={user}", "--namespace=tqcflow", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def get(*what):
    return json.loads(kubectl("get", *what, "--output=json"))


def variables(container):
    secrets = [get("secret", each["secretRef"]["name"])["data"] for each in container["envFrom"]]
    found = {key: base64.b64decode(x).decode() for each in secrets for key, x in each.items()}
    return found | {each["name"]: each.get("value", "") for each in container["env"]}


def without_ours():
    """So that what a pod needs must come from the manifests."""
    kept = {k: x for k, x in os.environ.items() if not k.startswith(("AWS_", "PREFECT_API"))}
    return kept | {"PATH": f"{TOOLS}:{kept['PATH']}"}


@pytest.fixture
def cluster(prefect, prefect_url, bucket):
    assert subprocess.check_output(["ip", "route"]) == b""
    key = rsa.generate_private_key(65537, 2048)
    how = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    Path("sa.key").write_bytes(key.private_bytes(*how, serialization.NoEncryption()))
    Path("tokens.csv").write_text("dummy,admin,1,system:masters\n")
    api = """--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
        --service-account-issuer=https://localhost --service-cluster-ip-range=10.0.0.0/24"""
    kubeconfig("admin", "dummy")
    with ExitStack() as stack:
        stack.enter_context(running([program("etcd"), "--unsafe-no-fsync"], Path("etcd.log")))
        server = stack.enter_context(running([program("kube-apiserver"), *api.split()], Path("api.log"), lambda: kubectl("get", "--raw=/readyz", check=False) == "ok"))  # fmt: skip
        stack.callback(server.kill)

        shutil.copytree(MANIFESTS, "manifests")
        store = [f"{name}={x}\n" for name, x in os.environ.items() if name.startswith("AWS_")]
        Path("manifests/store.env").write_text("".join(store))
        Path("manifests/database.env").write_text("POSTGRES_PASSWORD=dummy\n")
        kubectl("apply", "--kustomize=manifests", "--validate=strict")

        pod = get("deployment", "worker")["spec"]["template"]["spec"]
        template = get("configmap", pod["volumes"][0]["configMap"]["name"])["data"]
        (container,), token = (
            pod["containers"],
            kubectl("create", "token", pod["serviceAccountName"]),
        )
        environment = without_ours() | variables(container) | {"PREFECT_API_URL": prefect_url}
        (init,) = pod["initContainers"]
        # The pool exists from an earlier apply, whose template has been edited since.
        for text in (
            template["job-template.json"].replace("4Gi", "1Gi"),
            template["job-template.json"],
        ):
            Path("job-template.json").write_text(text)
            subprocess.run(
                [x.replace("/template/", "") for x in init["args"]], env=environment, check=True
            )
        command = container["args"]
        environment["KUBECONFIG"], log = kubeconfig("worker", token), Path("worker.log")
        stack.enter_context(
            running(command, log, lambda: "started!" in log.read_text(), env=environment)
        )
        yield stack
        assert "forbidden" not in log.read_text().lower(), log.read_text()


def test_the_worker_makes_jobs_that_train_a_run(cluster, prefect, bucket, run):
    for verb, kind in ("get", "secrets"), ("create", "pods"), ("patch", "jobs"):
        assert kubectl("auth", "can-i", verb, kind, user="worker", check=False) == "no"
    config, started, said = tiny(), {}, Path("said")
    for stage in "rollout", "train", "evaluate":
        config.resources(stage, work_pool="tqcflow", image="plant:1")

    on_gpus = {
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "runtime_class": "nvidia",
        "service_account": "plant",
    }
    config.resources("train", job_variables=on_gpus)

    def run_pods():
        for job in get("jobs")["items"]:
            (container,), name = (
                job["spec"]["template"]["spec"]["containers"],
                job["metadata"]["name"],
            )
            if name not in started:
                started[name] = container
                if "nvidia.com/gpu" not in container["resources"]["limits"]:  # no node has a GPU
                    environment = without_ours() | variables(container)
                    cluster.enter_context(running(container["args"], Path(name), env=environment))

    command = [TQCFLOW, "train", "--run", f"{bucket}/run", "--runner=pool"]
    config.build(f"{bucket}/run").close()
    with running([*command, saved(config), "--rounds=2"], said) as flow:
        wait_for(lambda: run_pods() or flow.poll() is not None, 400)
    assert flow.returncode == 0, said.read_text()
    assert digests(f"{bucket}/run") == [each["digest"] for each in train(config, run, 2)]
    assert [each["image"] for each in started.values()] == ["plant:1"] * 5  # two are checks

    with running([*command, "--more=1", "--set=run_on.train.gpus=1"], said):
        waiting = "round 3 train is waiting for its job in pool tqcflow to start"
        wait_for(lambda: run_pods() or waiting in said.read_text(), 200)
        assert "the image plant:1 and a free GPU" in said.read_text()
        assert [*started.values()][-1]["resources"]["limits"] == {
            "cpu": "2",
            "memory": "4Gi",
            "nvidia.com/gpu": "1",
        }
        pending = [*started][-1]
        pod = get("job", pending)["spec"]["template"]["spec"]
        assert (pod["tolerations"], pod["runtimeClassName"], pod["serviceAccountName"]) == tuple(
            on_gpus.values()
        )
        parent = next(each for each in flow_runs(prefect) if each.name == "run: train")
        wait_for(lambda: waiting in logs(prefect, parent))
    # It ends with its flow. No garbage collector runs here to finish the deletion.
    wait_for(lambda: "deletionTimestamp" in get("job", pending)["metadata"], 120)
