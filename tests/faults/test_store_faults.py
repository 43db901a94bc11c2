"""A store that fails at each moment of a round, and stores that fail for real."""

import itertools
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import pytest
from runs import TQCFLOW, contents, digests, saved, summary, tiny, train
from servers import minio_server, new_bucket, wait_for

from tqcflow.flows import training_flow
from tqcflow.stages.config.given import given_settings
from tqcflow.stages.config.resolve import resolve
from tqcflow.stages.engine.planner import Goal, Planner
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.envs.processes.worker_pool import Workers
from tqcflow.stages.errors import StoreError
from tqcflow.stages.maintenance.gc import collect_garbage
from tqcflow.stages.maintenance.verify import verify
from tqcflow.stages.store import log
from tqcflow.stages.store.files import open_store
from tqcflow.stages.store.run import Run


class Killed(BaseException):
    """Nothing catches it, and no later operation reaches the store."""


def sabotaged(url, number, after, fault):
    """A store whose operation of this number fails, before or after it takes effect."""
    store, calls = open_store(url), itertools.count()
    store.struck = False

    def wrap(operation):
        def call(*args, **kwargs):
            if store.struck and fault is Killed:
                raise Killed
            if next(calls) != number:
                return operation(*args, **kwargs)
            store.struck = True
            if after:
                with suppress(OSError):
                    operation(*args, **kwargs)
            raise fault("the cable is out")

        return call

    # On S3, what matters is a change whose request or reply is lost.
    for name in "_write", "_delete", *(() if "://" in url else ("_read", "_names")):
        setattr(store, name, wrap(getattr(store, name)))
    return store


def reach(store, workers, rounds):
    run = Run(store)
    with LocalRunner(run, workers) as runner:
        planner = Planner(run, Goal(rounds=rounds))
        while steps := planner.next_steps():
            runner.execute(steps[0])
    return run


def outcome(run):
    """All but the times."""
    return [{**own, "seconds": None} for own in summary(run)["rounds"]]


@pytest.mark.parametrize(
    ("address", "fault"),
    [("disk", Killed), pytest.param("s3", ConnectionError, marks=pytest.mark.services)],
    indirect=["address"],
)
@pytest.mark.slow
def test_a_fault_before_and_after_each_operation_of_a_round(address, fault, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "SNAPSHOT_EVERY", 4)  # so that the round also writes and deletes one
    config = (
        tiny()
        .rollouts(shards=2, steps=10)
        .evaluation(shards=2)
        .training(keep_learners=2, updates=2)
    )
    start = Run.for_writing(tmp_path / "start")
    start.configure(resolve(given_settings(config)))
    with closing(Workers()) as workers:
        reach(start.store, workers, 3)
        beginning = contents(start.url)
        expected = outcome(reach(start.store, workers, 4).url)
        assert start.log.refresh().trained(4).pruned
        collect_garbage(start)

        for number, after in ((n, after) for n in itertools.count() for after in (False, True)):
            url = f"{address}/{number}-{after}"
            for path, data in beginning.items():
                open_store(url).write(path, data)
            store, message = sabotaged(url, number, after, fault), None
            try:
                reach(store, workers, 4)
            except StoreError as error:
                message = str(error)
            except Killed:
                pass
            if not store.struck:
                break
            assert not message or re.fullmatch(f"{url}: cannot .*: the cable is out.", message)
            assert verify(Run.existing(url))[1] == []
            run = reach(open_store(url), workers, 4)
            assert outcome(url) == expected
            collect_garbage(run)
            assert run.store.names("checkpoints") == start.store.names("checkpoints")
    assert number > (8 if "://" in address else 30)


@pytest.mark.services
def test_minio_stopped_hung_and_restarted(prefect, run, tmp_path, monkeypatch, caplog):
    endpoint, start = minio_server(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setitem(sys.modules["tqcflow.stages.store.files"]._S3_CLIENT, "read_timeout", 2)
    config, impatient = tiny(), {f"run_on.{s}.retries": 0 for s in ("rollout", "train", "evaluate")}

    def after_a_round(action):
        reader = Run.existing(url)
        before = reader.state.last_trained
        thread = threading.Thread(
            target=lambda: (wait_for(lambda: reader.log.refresh().last_trained > before), action())
        )
        thread.start()
        return thread

    with start() as server:
        url = f"{new_bucket()}/run"
        train(config, url)
        after_a_round(lambda: server.send_signal(signal.SIGSTOP))
        began = time.monotonic()
        with pytest.raises(StoreError, match=rf"{url}: cannot .*[Tt]imeout"):
            training_flow(None, url, rounds=10**6, overrides=impatient)
        assert time.monotonic() - began < 60
        server.send_signal(signal.SIGCONT)
        assert verify(Run.existing(url))[1] == []

        after_a_round(server.kill)
        with pytest.raises(StoreError, match=rf"{url}: cannot "):
            training_flow(None, url, rounds=10**6)

    def restart():
        server.kill()
        wait_for(lambda: "again" in caplog.text)
        with start():
            done.wait()

    with start() as server:
        done, thread = threading.Event(), after_a_round(restart)
        try:
            training_flow(None, url, more=20, overrides=dict.fromkeys(impatient, 4))
            found = digests(url)
            assert verify(Run.existing(url))[1] == []
        finally:
            done.set()
            thread.join()
    assert found == [own["digest"] for own in train(config, run, len(found))]


@pytest.mark.services
def test_a_full_disk(prefect, run, tmp_path):
    config = saved(
        tiny()
        .resources("rollout", retries=0)
        .resources("train", retries=0)
        .resources("evaluate", retries=0)
    )
    script = f"""
        mkdir small && mount -t tmpfs -o size=128k none small || exit
        {TQCFLOW} train {config} --run small/run --rounds 9 2>full; echo $? >status
        cp -r small/run when-full
        mount -o remount,size=9m small && {TQCFLOW} train --run small/run --rounds 9 && cp -r small/run after
    """
    subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script], check=True)
    assert (tmp_path / "status").read_text() == "1\n"
    assert re.search(
        r"error: .*small/run: cannot write .*No space left on device.\n$",
        (tmp_path / "full").read_text(),
    )
    assert verify(Run.existing("when-full"))[1] == []
    assert 0 < len(digests("when-full")) < 9
    assert not list(tmp_path.glob("when-full/*/.*"))
    assert digests("after") == [own["digest"] for own in train(tiny(), run, 9)]
