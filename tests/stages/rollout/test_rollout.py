import json
import math

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from runs import entries, rows, summary, tiny, train


def test_no_row_spans_a_reset_even_if_the_simulator_reuses_its_array(run):
    train(tiny("Counter").rollouts(steps=4), run)
    batch = rows(run)
    assert np.c_[batch["obs"], batch["new_obs"]].tolist() == [[0, 1], [1, 2]] * 2
    assert batch["t"].tolist() == [0, 1] * 2
    assert batch["terminateds"].tolist() == [False, True] * 2
    assert len(set(batch["eps_id"])) == 2


@pytest.mark.parametrize(
    ("ending", "discount"), [("truncated", 0.81), ("terminated", 0), ("both", 0)]
)
def test_stored_returns(run, ending, discount):
    train(tiny("Counter", ending=ending).training(gamma=0.9, n_step=3), run)
    batch = rows(run)
    for column, expected in (
        ("n_step_return", 2.8),
        ("n_step_discount", discount),
        ("discounted_return", 2.8),
    ):
        assert batch[column][0] == pytest.approx(expected)


def test_every_slot_plays_whole_episodes_up_to_its_share(run):
    result = train(tiny("Counter", length=4).rollouts(steps=50, shards=2, num_envs=3), run)[0]
    assert result["env_steps"] == 6 * 12  # ⌈50 / 6⌉ = 9 steps take three episodes
    assert len(result["samples"]) == 2
    assert rows(run)["t"].tolist() == [0, 1, 2, 3] * 18
    seeds = [episode["seed"] for entry in entries(run, "rollout") for episode in entry["episodes"]]
    assert len(set(seeds)) == len(set(rows(run)["eps_id"])) == 18


def test_rounds_are_random_until_enough_rows_precede_them(run):
    train(tiny().rollouts(random_steps=21), run, 3)
    assert [set(rows(run, n)["source"]) for n in (1, 2, 3)] == [{"random"}, {"random"}, {"policy"}]
    assert rows(run)["action_logp"] == pytest.approx(-math.log(2))


def test_the_first_round_can_use_the_untrained_policy(run):
    train(tiny(scale=3).rollouts(random_steps=0), run)
    batch = rows(run)
    assert set(batch["source"]) == {"policy"}
    assert batch["actions"] == pytest.approx(3 * batch["policy_actions"])
    assert batch["rewards"] == pytest.approx(
        -abs(batch["policy_actions"] - batch["obs"])[:, 0], abs=1e-6
    )


def test_a_slot_plays_the_same_episodes_in_any_shard(tmp_path):
    for shards, num_envs in (1, 4), (2, 2):
        train(tiny().rollouts(shards=shards, num_envs=num_envs), tmp_path / str(shards))
    assert rows(tmp_path / "1") == rows(tmp_path / "2")


def test_duckdb_reads_the_files_and_agrees_with_the_manifests(run):
    train(tiny("Pendulum-v1").rollouts(steps=500, shards=2, num_envs=2), run, 2)
    query = "select eps_id, sum(rewards), count(*), max(len(obs)) from 'run/samples/*.parquet' group by 1"
    found = {name: tuple(rest) for name, *rest in duckdb.sql(query).fetchall()}
    episodes = [episode for entry in entries(run, "rollout") for episode in entry["episodes"]]
    assert len(episodes) == 8
    assert found == {
        e["id"]: (pytest.approx(e["reward"], rel=1e-12), e["length"], 3) for e in episodes
    }


def test_files_have_plain_types_and_say_what_they_hold(run):
    train(tiny("Pendulum-v1").environment(version="2.1"), run)
    schema = pq.read_schema(run / summary(run)["rounds"][0]["samples"][0])
    vector = "list<element: float>"
    assert {field.name: str(field.type) for field in schema} == {
        **dict.fromkeys(["obs", "new_obs", "actions", "policy_actions"], vector),
        **dict.fromkeys(["eps_id", "agent_id", "policy_id", "source"], "string"),
        **dict.fromkeys(["rewards", "train_rewards", "discounted_return"], "double"),
        **dict.fromkeys(["n_step_return", "n_step_discount"], "double"),
        **dict.fromkeys(["terminateds", "truncateds"], "bool"),
        **dict.fromkeys(["t", "n_step_offset"], "int32"),
        "action_logp": "float",
    }
    metadata = json.loads(schema.metadata[b"tqcflow"])
    assert metadata.pop("spaces")["action"]["high"] == [2]
    assert metadata == {"format": 4, "env_version": "2.1", "gamma": 0.99, "n_step": 1}
