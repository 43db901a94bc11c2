"""`monitor` tells a log of the confirmed plant from the ways in which one differs."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import ovens
import plants
import pytest
from runs import command, tiny, tqcflow, train

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.errors import InputError
from tqcflow.stages.monitoring import actions
from tqcflow.stages.monitoring.assessment import assess
from tqcflow.stages.monitoring.shifts import beyond

LIMITS = {"info_effort": {"of": "max", "max": 10.5}, "action_change": {"max": 0.9}}


@pytest.fixture(scope="module")
def confirmed(tmp_path_factory):
    run = tmp_path_factory.mktemp("monitored") / "run"
    config = tiny("plants:Cart", length=10).rollouts(steps=400, random_steps=400)
    config.policies(max_change=1.5, history=0)

    train(config.evaluation(limits=LIMITS, promote="manual"), run)
    command("certify", run, "--round", 1)
    return str(run)


def log(run, change=lambda row: None, episodes=30, plant=None, name="log.csv", act=None, **style):
    policy, plant = load_policy(run, 1), plant or plants.Cart(length=10)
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
    assert beyond(np.repeat([0.995, 0.5], [14, 16]), known, 0, 0.01) == "higher"
    assert beyond(np.repeat([0.995, 0.5], [13, 17]), known, 0, 0.01) is None
    assert beyond(np.full(30, 0.995), known, 0.01, 0.01) is None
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
        (lambda row: row.update(reward=row["reward"] - 10), "return"),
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
    assert result.headline.endswith("but it does not show info_effort to be kept.")


def test_a_long_log_is_cut_and_a_short_one_refused(confirmed):
    endless = log(confirmed, lambda row: row.update(episode=0))
    assert len(assess(confirmed, endless, 1).episodes) == 30
    with pytest.raises(InputError, match="longest episode has 3 steps, and the shortest to"):
        assess(confirmed, log(confirmed, plant=plants.Cart(length=3)), 1)


def test_a_round_in_breach_is_never_green(confirmed, run):
    shutil.copytree(confirmed, run)
    TQCConfig().evaluation(limits={"info_effort": {"of": "max", "max": -1}}).build(run).close()
    with pytest.raises(SystemExit):
        command("certify", run, "--round", 1)
    result = assess(str(run), log(confirmed, lambda row: row.pop("info_effort")), 1)
    assert (broken(result), result.fits) == (["standing"], False)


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
    assert "The log could not be checked" in Path("monitor.html").read_text()


def trained_furnace(folder, **env):
    run, config = folder / "run", tiny("ovens:Furnace")
    config.environment(randomize={"gain": [0.55, 0.65]}, **env)

    config.policies(residual=0.01, history=0).rollouts(steps=800, random_steps=800)
    limits = {"info_heat": {"of": "max", "max": 60}}
    train(config.evaluation(baseline="ovens:thermostat", limits=limits, promote="manual"), run)
    return str(run)


@pytest.fixture(scope="module")
def furnace(tmp_path_factory):
    return trained_furnace(tmp_path_factory.mktemp("furnace"))


@pytest.fixture(scope="module")
def unstartable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unstartable")
    return trained_furnace(folder, wrappers=["ovens:WithoutOptions"])


def watched(run, change=lambda rows: rows, episodes=1, steps=1200, **plant):
    policy, oven, rows = load_policy(run, 1, baseline=ovens.thermostat), ovens.Furnace(**plant), []
    for episode in range(episodes):
        obs, _ = oven.reset(seed=episode)
        for _ in range(steps):
            rows.append([episode, obs[0], (action := policy.act(obs))[0]])
            obs = oven.step(action)[0]
    rows = change(np.array(rows))
    np.savetxt("log.csv", rows, "%.7g", ",", header="episode,heat,action", comments="")
    return assess(run, ["log.csv"], 1, ["obs=heat"])


def changed(rows, where, column, value):
    rows[where, column] = value
    return rows


HEALTHY = {
    "it runs on at its set point": {},
    "at an end of its range": {"gain": 0.65},
    "in episodes, at an end of its range": {"gain": 0.55, "episodes": 30, "steps": 40},
    "rounded": {"change": lambda x: changed(x, ..., 1, np.round(2 * x[:, 1]) / 2)},
    "actions one row late": {"change": lambda x: changed(x, ..., 2, np.roll(x[:, 2], 1))},
}


@pytest.mark.parametrize("run", ["furnace", "unstartable"])
@pytest.mark.parametrize("plant", HEALTHY.values(), ids=HEALTHY)
@pytest.mark.slow
def test_a_healthy_plant_fits(run, plant, request):
    result = watched(request.getfixturevalue(run), **plant)
    assert broken(result) == []
    assert {x.name: x.status for x in result.checks}["prediction"] == "kept"


@pytest.mark.parametrize("run", ["furnace", "unstartable"])
@pytest.mark.parametrize("plant", [{"noise": 0.4}, {"gain": 0.42}], ids=str)
@pytest.mark.slow
def test_the_prediction_finds_noise_and_lost_gain_in_a_plant_that_runs_on(run, plant, request):
    reason = watched(request.getfixturevalue(run), **plant).summary()["reason"]
    assert re.search(r"obs \(heat\) .* the simulator predicts", reason)


def test_a_bias_beyond_the_declared_range_is_found_though_it_is_smaller_than_the_noise(tmp_path):
    noisy = trained_furnace(tmp_path, kwargs={"noise": 1.5})
    assert broken(watched(noisy, gain=0.55, noise=1.5)) == []
    reason = watched(noisy, gain=0.48, noise=1.5).summary()["reason"]
    assert "moves lower than the simulator predicts anywhere in its range" in reason


def test_a_plant_near_an_end_of_a_range_that_a_signal_shows_fits(run):
    config = tiny("ovens:ShownGain").environment(randomize={"gain": [0.3, 0.9]})
    config.policies(residual=0.01, history=0).rollouts(steps=800, random_steps=800)
    train(config.evaluation(baseline="ovens:shown_thermostat", promote="manual"), run)
    policy, oven = load_policy(run, 1, baseline=ovens.shown_thermostat), ovens.ShownGain(0.305)
    rows = []
    for episode in range(30):
        obs, _ = oven.reset(seed=episode)
        for _ in range(40):
            rows.append([episode, *obs, *(action := policy.act(obs))])
            obs = oven.step(action)[0]
    np.savetxt("log.csv", rows, "%.7g", ",", header="episode,obs_0,obs_1,action", comments="")
    assert broken(assess(str(run), ["log.csv"], 1)) == []


def test_one_reading_past_a_hard_limit_fails_the_log_also_in_an_episode_cut_short(furnace):
    def trip(rows):
        return changed(rows, 1163, 1, 60.5)[:1164]

    assert broken(watched(furnace, trip, episodes=30, steps=40)) == ["info_heat"]


def test_a_sensor_that_froze_lately_is_found(furnace):
    result = watched(furnace, lambda x: changed(x, slice(1050, None), slice(1, 3), x[1050, 1:]))
    assert "is frozen" in result.summary()["reason"]


def test_actions_are_checked_to_the_end_of_a_long_log(furnace, monkeypatch):
    monkeypatch.setattr(actions, "_ALL_OF", 500)
    result = watched(furnace, lambda x: changed(x, slice(2000, None), 2, 60), steps=3000)
    assert "actions" in broken(result)
