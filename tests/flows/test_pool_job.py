"""How a flow waits for its job in a work pool."""

import time
from types import SimpleNamespace
from unittest.mock import Mock
from uuid import uuid4

import httpx
import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_CLIENT_CSRF_SUPPORT_ENABLED, temporary_settings
from prefect.states import Running

from tqcflow.flows.runners import work_pool_job as pool_job
from tqcflow.flows.server.labels import ANSWER, set_label
from tqcflow.stages.store.steps import Outcome, Step


def test_it_reads_seldom_and_a_refusal_cancels_nothing(monkeypatch):
    monkeypatch.setattr(pool_job, "notify", Mock())

    def flow_run(answer):
        return SimpleNamespace(id=1, name="job", state=Running(), labels={ANSWER: answer})

    busy = httpx.HTTPStatusError("429", request=Mock(), response=Mock())
    client = Mock(read_flow_run=Mock(side_effect=[busy, flow_run('[1, "COMMITTED"]')]))
    job = pool_job.PoolJob(client, Mock(poll=0.5), flow_run("[0, null]"), "train", "gpu", "")
    waits = Mock()
    assert job.execute(Step("train", 1), waits) is Outcome.COMMITTED
    assert client.read_flow_run.call_count == 2 < waits.call_count
    client.set_flow_run_state.assert_not_called()


@pytest.mark.parametrize(
    ("refusals", "brief"), [([503] * 3, True), ([503] * 9, False), ([429] * 2, False)]
)
def test_a_label_waits_long_only_for_a_server_that_stays_busy(monkeypatch, refusals, brief):
    statuses, pauses = [*refusals, 204], []
    monkeypatch.setattr(time, "sleep", pauses.append)
    server = httpx.MockTransport(lambda request: httpx.Response(statuses.pop(0)))
    with temporary_settings({PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False}):
        client = SyncPrefectClient("http://127.0.0.1/api", httpx_settings={"transport": server})
    set_label(client, uuid4(), "name", "text")
    assert not statuses
    assert (sum(pauses) < 0.1) if brief else (max(pauses) > 1)
