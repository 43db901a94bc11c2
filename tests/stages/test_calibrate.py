"""`calibrate` finds the arguments that a log was made with, and refuses what it cannot follow."""

import csv
import json
from pathlib import Path

import calibration
import numpy as np
import ovens
import pytest
import yaml
from runs import command, tiny, train

from tqcflow.stages.calibration.calibrating import calibrate
from tqcflow.stages.errors import InputError

RANGES = {"gain": [0.2, 1.5], "lag": [3.0, 30.0]}


def config(id="ovens:Furnace", **env):
    Path("plant.yaml").write_text(yaml.safe_dump({"env": {"id": id, "randomize": RANGES} | env}))
    return "plant.yaml"


def log(rows=500, sign=1, **truth):
    """A thermostat follows steps of its set point."""
    plant, rng = ovens.Furnace(length=rows, **truth), np.random.default_rng(0)
    (obs, _), table = plant.reset(seed=0), []
    for t, wanted in enumerate(rng.uniform(40, 60, rows // 25).repeat(25)):
        action = np.clip(40 + 2 * (wanted - obs), 0, 100)
        table.append([2 * t, obs[0], 50 + sign * (action[0] - 50)])
        obs = plant.step(action)[0]
    np.savetxt("log.csv", table, "%.6g", ",", header="time,obs,action", comments="")
    return "log.csv"


def test_the_true_arguments_are_found_and_a_run_trains_on_their_cases(run, capsys):
    source = config(cases="cases.csv", period=2)
    command("calibrate", source, log(gain=0.8, lag=14), "--out", "cases.csv", "--json")
    result = json.loads(capsys.readouterr().out)
    cases = [*csv.DictReader(Path("cases.csv").read_text().splitlines())]
    for name, truth in ("gain", 0.8), ("lag", 14):
        values = [float(case[name]) for case in cases]
        assert result["arguments"][name]["value"] == pytest.approx(truth, rel=0.02)
        assert 0.8 * truth < min(values) < truth < max(values) < 1.2 * truth
    assert result["coverage"] >= 0.9
    assert result["errors"]["obs"]["after"] < 0.2 < result["errors"]["obs"]["before"]
    assert "with the band of the cases" in Path("cases.html").read_text()

    train(tiny("ovens:Furnace").environment(randomize=RANGES, cases="cases.csv"), run)
    again = calibrate(str(run), [log(gain=0.5, lag=14)]).arguments["gain"]
    assert (again["before"], again["value"]) == pytest.approx((0.8, 0.5), rel=0.02)


def test_a_dead_time_is_found_as_a_whole_number():
    found = calibrate(config(randomize=RANGES | {"delay": [0, 5]}), [log(delay=3)]).arguments
    assert (found["delay"]["value"], found["lag"]["value"]) == (3, pytest.approx(10, rel=0.05))


def test_arguments_that_only_act_together_are_named():
    source = config(randomize=RANGES | {"spare": [0.5, 2.0]})
    assert calibrate(source, [log(200)]).not_told_apart == [["gain", "spare"]]


@pytest.mark.parametrize("plant", [{"delay": 5, "lag": 4}, {"sign": -1}, {"gain": 4.0}], ids=str)
def test_a_simulator_that_cannot_follow_leaves_the_cases_as_they_were(plant):
    Path("cases.csv").write_text(earlier := "gain,lag\n1,5\n1,6\n1,7\n")
    with pytest.raises(SystemExit, match="1"):
        command("calibrate", config(), log(300, **plant), "--out", "cases.csv")
    assert Path("cases.csv").read_text() == earlier
    assert "cannot follow the log" in Path("cases.html").read_text()


@pytest.mark.parametrize(
    ("env", "rows", "out", "cause"),
    [
        ({"id": "Pendulum-v1", "randomize": {}}, 100, "cases.csv", "nothing to fit"),
        ({"period": 0.4}, 100, "cases.csv", "a row every 2 s, and env.period is 0.4 s"),
        ({}, 25, "cases.csv", "has 24 steps"),
        ({}, 100, "log.csv", "holds something else than cases"),
        ({"wrappers": ["ovens:WithoutOptions"]}, 100, "cases.csv", "ignores reset"),
    ],
)
def test_bad_input_gets_its_cause_and_nothing_is_written(env, rows, out, cause):
    arguments = config(**env), log(rows)
    files = {path: path.read_bytes() for path in Path().glob("*.*")}
    with pytest.raises(InputError, match=cause):
        command("calibrate", *arguments, "--out", out)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == files


def fitted(family, simulator, draw):
    """A log of the proving ground's plant as it was drawn, so each true value is 1 or 0."""
    calibration.write_log(calibration.Adjustable(family, draw), draw)
    kwargs = {"family": simulator, "draw": draw}
    source = config("calibration:Adjustable", kwargs=kwargs, randomize=calibration.RANGES)
    return calibrate(source, ["log.csv"])


@pytest.mark.slow
@pytest.mark.parametrize("draw", range(2))
def test_a_slow_plants_hidden_state_does_not_mislead_the_fit(draw):
    assert fitted("Furnace", "Furnace", draw).arguments["gain"]["value"] == pytest.approx(
        1, rel=0.25
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Crane", "Drum"])
def test_a_first_order_simulator_cannot_follow_an_oscillation_or_an_inverse_response(family):
    assert not fitted(family, "Flow", 0).follows
