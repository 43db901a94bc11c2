"""No secret reaches a log, a message or the run."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from runs import command, contents, summary, tiny, train

pytestmark = pytest.mark.usefixtures("logged")
TOKENS = {
    "print": "-----BEGIN KEY-----\nhunter2hunter2\n-----END KEY-----",
    "json": 'hunter2"é\\hunter2',
    "reward": "hunter2" * 80,
    "parse": "hunter2" * 80,
}


@pytest.mark.parametrize("how", TOKENS)
@pytest.mark.slow
def test_a_token_that_the_simulator_lets_out_is_masked(run, how, monkeypatch, caplog):
    monkeypatch.setenv("TOKEN", TOKENS[how])
    config = tiny("plants:Leaky", token="${TOKEN}", how=how).rollouts(steps=30)
    train(config.environment(max_failed_episodes=9).evaluation(every=9), run)
    assert "hunter2" not in caplog.text
    assert not [path for path, data in contents(run).items() if b"hunter2" in data]
    assert "${TOKEN}" in caplog.text


@pytest.mark.parametrize("address", ["me:hunter2@{host}/day.csv", "{host}/day.csv?sig=hunter2"])
def test_a_url_is_imported_without_its_credentials(run, address, tmp_path, caplog):
    Path("day.csv").write_text("obs,action,reward,terminated\n0.5,0.5,0,1\n")
    tiny().build(run).close()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        try:
            command("import", run, "http://" + address.format(host=host))
        finally:
            server.shutdown()
    assert [(each["name"], each["rows"]) for each in summary(run)["imports"]] == [
        (f"http://{host}/day.csv", 1)
    ]
    assert "hunter2" not in caplog.text
    assert not [path for path, data in contents(run).items() if b"hunter2" in data]
