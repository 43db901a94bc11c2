"""How a flow waits for its job in a work pool."""

from types import SimpleNamespace
from unittest.mock import Mock

import httpx
from prefect.states import Running

from tqcflow.flows.labels import ANSWER
from tqcflow.flows.runners import pool_job
from tqcflow.stages.store.steps import Outcome, Step


def test_it_reads_seldom_and_a_refusal_cancels_nothing(monkeypatch):
    monkeypatch.setattr(pool_job, "ring", Mock())

    def flow_run(answer):
        return SimpleNamespace(id=1, name="job", state=Running(), labels={ANSWER: answer})

    busy = httpx.HTTPStatusError("429", request=Mock(), response=Mock())
    client = Mock(read_flow_run=Mock(side_effect=[busy, flow_run('[1, "COMMITTED"]')]))
    job = pool_job.PoolJob(client, Mock(poll=0.5), flow_run("[0, null]"), "train", "gpu", "")
    waits = Mock()
    assert job.execute(Step("train", 1), waits) is Outcome.COMMITTED
    assert client.read_flow_run.call_count == 2 < waits.call_count
    client.set_flow_run_state.assert_not_called()
