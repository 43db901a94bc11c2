import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from runs import summary, tiny, train

from tqcflow.stages.errors import DamagedRunError, InputError, StoreError
from tqcflow.stages.store.entries import Target
from tqcflow.stages.store.files import open_store
from tqcflow.stages.store.log import Log, entry_path


def add(log, count, name="writer"):
    for _ in range(count):
        log.commit(lambda state: Target(token=f"{name} {state.entries}", rounds=state.entries))


def test_only_the_first_creation_wins(address):
    store = open_store(address)
    assert (store.read("log/a"), store.names("log")) == (None, [])
    assert store.create("log/a", b"first")
    assert not store.create("log/a", b"second")
    assert (store.read("log/a"), store.names("log")) == (b"first", ["a"])


def test_racing_writers_each_see_every_earlier_entry(address):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: add(Log(open_store(address)), 15, name), "abcd"))
    assert list(Log(open_store(address)).state.targets.values()) == list(range(60))


def test_opening_reads_the_newest_snapshot_and_the_tail(address, monkeypatch):
    store = open_store(address)
    add(Log(store), 303)
    assert store.names("snapshots") == ["00000200.json.gz", "00000300.json.gz"]
    reads, read = [], store.read
    monkeypatch.setattr(store, "read", lambda path: reads.append(path) or read(path))
    assert len(Log(store).state.targets) == 303
    assert reads == ["snapshots/00000300.json.gz", *map(entry_path, range(301, 305))]


def test_a_snapshot_equals_the_log_and_may_be_lost(run):
    train(tiny().training(updates=1), run, 35)
    quick, store = summary(run), open_store(run)
    state = Log(store).state
    (run / "snapshots/00000100.json.gz").write_bytes(b"rubbish")
    assert Log(store).state == state
    assert summary(run) == quick


def test_a_gap_is_an_error(address):
    store = open_store(address)
    add(Log(store), 4)
    store.delete(entry_path(2))
    with pytest.raises(DamagedRunError, match=r"log/00000002.json is missing.*entry 4"):
        Log(store)


def test_a_damaged_entry_is_named(run):
    add(Log(open_store(run)), 2)
    (run / entry_path(2)).write_text('{"format": 1, "kind": "tar')
    with pytest.raises(DamagedRunError, match=r"log/00000002.json is damaged"):
        Log(open_store(run))


def test_a_newer_format_is_refused(run):
    open_store(run).create(entry_path(1), b'{"format": 99, "kind": "novel"}')
    with pytest.raises(InputError, match=r"has format 99.*Upgrade"):
        Log(open_store(run))


@pytest.mark.parametrize("path", ["/etc/passwd", "../other/x", "samples/../../x", "samples/.."])
def test_no_manifest_leads_outside_its_run(run, path):
    train(tiny(), run)
    entry = json.loads((run / entry_path(2)).read_text())
    entry["samples"]["default"]["file"]["path"] = path
    (run / entry_path(2)).write_text(json.dumps(entry))
    with pytest.raises(DamagedRunError, match=r"samples.default.file.path"):
        summary(run)


def test_a_probe_leaves_nothing(tmp_path):
    open_store(tmp_path / "a" / "b").check()
    assert not list(tmp_path.iterdir())


def test_a_store_that_ignores_create_if_absent_is_refused(monkeypatch, run):
    store = open_store(run)
    write = store._write
    monkeypatch.setattr(store, "_write", lambda path, data, replace: write(path, data, True))
    with pytest.raises(InputError, match="ignores create-if-absent"):
        store.check()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s4://bucket/run", "Protocol not known: s4"),
        ("s3:/bucket/run", "needs two slashes"),
        ("s3://", "names no bucket"),
        ("s3://user:hunter2@bucket/run", r"s3://… holds a password"),
        ("http://127.0.0.1:9/bucket", "AWS_ENDPOINT_URL"),
        ("/dev/null/run", "Not a directory"),
        ("", "empty"),
    ],
)
def test_a_wrong_address_is_named(url, message):
    with pytest.raises(InputError, match=message):
        open_store(url).check()


def test_a_server_that_is_down_is_not_mistaken_for_an_empty_run():
    with pytest.raises(
        StoreError, match=r"s3://bucket/run: cannot list .* http://127.0.0.1|endpoint URL"
    ):
        Log(open_store("s3://bucket/run"))


@pytest.mark.services
def test_a_missing_bucket_and_a_wrong_key_are_bad_input(bucket, monkeypatch):
    with pytest.raises(InputError, match=r"s3://no-such-bucket/run: .*bucket does not exist"):
        open_store("s3://no-such-bucket/run").check()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="signature"):
        open_store(f"{bucket}/run").check()
