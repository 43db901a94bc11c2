import pytest
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.client.schemas.sorting import FlowRunSort
from runs import digests, tiny, train, wait_for

from tqcflow.flows import training_flow
from tqcflow.flows.request import parse_duration
from tqcflow.stages import TQCConfig
from tqcflow.stages.errors import InputError, SimulatorError


def newest_flow_run(prefect):
    return prefect.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0]


def test_each_stage_is_a_task_and_the_result_is_that_of_plain_python(prefect, run, tmp_path):
    config = tiny("Indiscreet", token="x").rollouts(shards=2).general(rounds=2)
    result = training_flow(config, run=run)
    assert result["run"] == str(run)
    assert digests(run) == [own["digest"] for own in train(config, tmp_path / "plain", 2)]

    ours = {"any_": [newest_flow_run(prefect).id]}

    def completed():
        tasks = prefect.read_task_runs(flow_run_filter=FlowRunFilter(id=ours))
        return sorted(task.name for task in tasks if task.state.is_completed())

    steps = ["evaluate, shard 0", "rollout, shard 0", "rollout, shard 1", "train"]
    wait_for(lambda: completed() == [f"round {n} {step}" for n in (1, 2) for step in steps])

    def logged():
        return " ".join(log.message for log in prefect.read_logs(LogFilter(flow_run_id=ours)))

    wait_for(lambda: "connecting with x" in logged() and "Round 2: 40 steps" in logged())


def test_passing_through_prefect_keeps_unset_apart_from_default(prefect, run):
    config = TQCConfig().environment("Pendulum-v1").training(critic_lr=3e-4, updates=1)
    stored = training_flow(config, run, rounds=1, overrides={"evaluate.episodes": 1})["config"]
    assert (stored["train"]["actor_lr"], stored["train"]["critic_lr"]) == (1e-3, 3e-4)
    assert stored["evaluate"]["episodes"] == 1


def test_max_time_ends_with_a_scored_round(prefect, run):
    rounds = training_flow(tiny().evaluation(every=10**6), run, rounds=10**6, max_time="5s")[
        "rounds"
    ]
    assert rounds[-1]["evaluation"]


def test_a_failing_shard_fails_the_flow(prefect, run):
    with pytest.raises(SimulatorError, match="column rewards is nan"):
        training_flow(tiny("Faulty", fault="nan reward").rollouts(shards=2), run)
    assert newest_flow_run(prefect).state.is_failed()


def test_a_wrong_value_is_explained_by_us(prefect, run):
    with pytest.raises(InputError, match=r"train.n_critics cannot be 0"):
        training_flow(tiny().training(n_critics=0), run)


@pytest.mark.parametrize(("text", "seconds"), [("6h", 21600), ("1h 30min", 5400), ("1.5D", 129600)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["6", "h", "-1h", "0s", "1,5h", "6 months"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError, match="--max-time"):
        parse_duration(text)
