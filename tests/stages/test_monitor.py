"""`monitor` tells a log of the confirmed plant from the ways in which one differs."""

import csv
import json
from pathlib import Path

import numpy as np
import plants
import pytest
from runs import command, tiny, tqcflow, train

from tqcflow.stages import load_policy
from tqcflow.stages.errors import InputError
from tqcflow.stages.monitoring.assessment import assess
from tqcflow.stages.monitoring.shifts import beyond

LIMITS = {"info_effort": {"of": "max", "max": 10.5}, "action_change": {"max": 0.9}}


@pytest.fixture(scope="module")
def confirmed(tmp_path_factory):
    run = tmp_path_factory.mktemp("monitored") / "run"
    config = tiny("plants:Cart", length=10).rollouts(steps=400, random_steps=400)
    config.policies(residual=0.01, max_change=1.5).evaluation(baseline="plants:steer")
    train(config.evaluation(limits=LIMITS, promote="manual"), run)
    with pytest.raises(SystemExit):  # it cannot beat the best controller
        command("certify", run, "--round", 1)
    return str(run)


def log(run, change=lambda row: None, episodes=30, plant=None, name="log.csv", act=None, **style):
    policy, plant = load_policy(run, 1, baseline=plants.steer), plant or plants.Cart(length=10)
    rows = []
    for episode in range(episodes):
        (obs, _), done = plant.reset(seed=episode), policy.reset()
        while not done:
            action = (act or policy.act)(obs)
            row = {"episode": episode, "obs_0": obs[0], "obs_1": obs[1], "action": action[0]}
            obs, row["reward"], _, done, info = plant.step(action)
            rows.append(row | {"info_effort": info["effort"]})
            change(rows[-1])
    with open(name, "w", newline="") as file:
        table = csv.DictWriter(file, rows[0], **style)
        table.writeheader()
        table.writerows(rows)
    return [name]


def broken(result):
    return [each.name for each in result.checks if each.status == "broken"]


def test_many_episodes_beyond_the_tail_are_a_shift_and_so_are_a_few_far_off():
    known = np.linspace(0, 1, 101)
    # Of 30 with a chance of a quarter each, 14 or more come with 0.0082, and 13 with 0.0216.
    assert beyond(np.repeat([0.97, 0.5], [14, 16]), known, 0, 0.01) == "higher"
    assert beyond(np.repeat([0.97, 0.5], [13, 17]), known, 0, 0.01) is None
    assert beyond(np.full(30, 0.97), known, 0.05, 0.01) is None
    assert [beyond(np.array([x]), known, 0, 0.01) for x in (-0.9, -1.1)] == [None, "lower"]


def test_the_same_plant_fits_and_the_run_is_not_written_to(confirmed):
    files = {path: path.stat().st_mtime_ns for path in Path(confirmed).rglob("*")}
    result = assess(confirmed, log(confirmed), 1)
    assert {each.status for each in result.checks} == {"kept"}
    assert (result.steps, len(result.episodes), result.other_actions) == (300, 30, 0)
    assert {path: path.stat().st_mtime_ns for path in Path(confirmed).rglob("*")} == files
    same = assess(confirmed, log(confirmed, name="other.csv", delimiter=";"), 1)
    assert same.summary() == result.summary()


@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        (lambda row: row.update(obs_1=row["obs_1"] / 20 + 1.05), "obs[1]"),
        (lambda row: row.update(obs_0=0.0), "obs[0]"),
        (lambda row: row.update(obs_0="" if row["episode"] < 3 else row["obs_0"]), "out_of_range"),
        (lambda row: row.update(obs_1="nan" if row["episode"] else row["obs_1"]), "out_of_range"),
        (lambda row: row.update(obs_1=99.0), "out_of_range"),
        (lambda row: row.update(reward=row["reward"] - 1), "return"),
        (lambda row: row.update(info_effort=11 * (row["episode"] < 10)), "info_effort"),
    ],
)
def test_what_differs_is_named(change, wanted, confirmed):
    result = assess(confirmed, log(confirmed, change), 1)
    assert wanted in broken(result)
    assert not result.fits


def test_another_controllers_actions_are_told_from_the_policys(confirmed):
    result = assess(confirmed, log(confirmed, act=lambda obs: [np.clip(obs[1] - obs[0], -1, 1)]), 1)
    assert "actions" in broken(result)


def test_what_a_log_lacks_is_not_checked(confirmed):
    result = assess(confirmed, log(confirmed, lambda x: (x.pop("reward"), x.pop("info_effort"))), 1)
    assert [each.name for each in result.checks if each.status == "open"] == [
        "return",
        "info_effort",
    ]
    assert result.fits


def test_a_long_log_is_cut_and_a_short_one_refused(confirmed):
    endless = log(confirmed, lambda row: row.update(episode=0))
    assert len(assess(confirmed, endless, 1).episodes) == 30
    with pytest.raises(InputError, match="longest episode has 3 steps, and the shortest to"):
        assess(confirmed, log(confirmed, plant=plants.Cart(length=3)), 1)


def test_a_round_without_rules_is_compared_with_the_simulator(run):
    train(tiny("CartPole-v1"), run)
    Path("log.csv").write_text(
        "obs_0,obs_1,obs_2,obs_3,action,terminated\n" + "0,0,0.2,9,1,1\n" * 3
    )
    result = assess(str(run), ["log.csv"])
    assert (len(result.reference.profiles), result.out_of_range) == (100, 1)
    assert result.headline == "The log does not look like what round 1 does in the simulator."


@pytest.mark.slow
def test_the_exit_status_and_the_page(confirmed):
    usual = ["monitor", confirmed, "--round", 1]
    assert json.loads(tqcflow(*usual, *log(confirmed), "--json").stdout)["fits"]
    assert not Path("monitor.html").exists()
    drifted = log(confirmed, lambda row: row.update({"<b>mark": row.pop("obs_1") + 5}))
    said = tqcflow(*usual, *drifted, "--column", "obs=obs_0,<b>mark", status=1).stdout
    assert "✗ obs[1] (<b>mark) is higher" in said
    assert "obs[1] (&lt;b&gt;mark) is higher" in Path("monitor.html").read_text()
    assert "obs has 1 values" in tqcflow(*usual, *drifted, status=2).stderr
    tqcflow(*usual, "missing.csv", status=2)
