"""The rules include the user's code and data, and what is judged is what is served."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from runs import certify, entries, learn, rows, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.errors import InputError

PLANT = """
import scripted

class Plant(scripted.Plant):
    def step(self, action):
        from tariffs import prices  # only an episode loads it

        self.wage = prices.WAGE
        return super().step(action)
"""


@pytest.fixture
def plant():
    Path("plant.py").write_text(PLANT)
    Path("tariffs").mkdir()
    Path("tariffs/prices.py").write_text("WAGE = 990")
    Path("controller.py").write_text("def act(obs):\n    return 0.0")
    return tiny("plant:Plant").evaluation(baseline="controller:act")


def served_mean(run):
    return summary(run)["served"]["held_out"]["mean"]


def test_a_mended_module_is_judged_again_as_the_run_is_opened(plant, run):
    learn(plant, run)
    assert served_mean(run) == 991
    Path("tariffs/prices.py").write_text("WAGE = -10  # mended")
    plant.build(run).close()
    assert (served_mean(run), summary(run)["standing"]) == (-9, "unproven")
    assert certify(run)
    assert summary(run)["confirmation"]["mean"] == -9


def test_a_mended_module_reaches_warm_workers(plant, run):
    with plant.evaluation(baseline=None).build(run) as algorithm:
        algorithm.train()
        Path("tariffs/prices.py").write_text("WAGE = -10  # mended")
        algorithm.train()
    assert (served_mean(run), rows(run, 2)["rewards"].min()) == (-9, -9)


def test_an_improved_baseline_is_noticed(plant, run):
    learn(plant, run)
    Path("controller.py").write_text("def act(obs):\n    return 0.5  # as good as any policy")
    assert not certify(run)
    assert "only equals the baseline" in summary(run)["breach"]


def test_a_comment_changes_nothing(plant, run):
    plant.environment(files=["plant.py"], on_change="drop_replay")
    learn(plant, run)
    Path("plant.py").write_text(f'"""A plant."""\n# Reviewed.\n{PLANT}')
    assert learn(plant, run)["standing"] == "fit"
    assert [len(entries(run, kind)) for kind in ("code", "attempt")] == [1, 1]
    assert not entries(run, "rollout")[1]["drops_replay"]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_data_file_that_nobody_declared_is_noticed(run, noise):
    Path("tariff.json").write_text("990")
    config = tiny("scripted:Plant", tariff="tariff.json", noise=noise).evaluation(episodes=10)
    learn(config, run)
    Path("tariff.json").write_text("-10")
    config.build(run).close()
    assert served_mean(run) == pytest.approx(-9, abs=0.5)


def test_a_simulator_that_never_repeats_keeps_its_standing(run):
    config = tiny("scripted:Plant", noise=0.1).evaluation(baseline="scripted:zero", episodes=10)
    learn(config, run)
    for _ in range(5):
        config.build(run).close()
    assert (summary(run)["standing"], len(entries(run, "code"))) == ("fit", 1)


SCRIPT = """
from runs import learn, tiny
import scripted
{comment}
WAGE = {wage}

class Plant(scripted.Plant):
    def step(self, action):
        self.wage = WAGE if self.peak else 0
        return super().step(action)

print(learn(tiny().environment(Plant), "run")["served"]["mean"])
"""


@pytest.mark.slow
def test_a_scripts_own_class_is_part_of_the_rules():
    def mean(**text):
        Path("script.py").write_text(SCRIPT.format(**text))
        return float(subprocess.check_output([sys.executable, "script.py"], env=os.environ))

    assert (mean(comment="", wage=990), mean(comment="# Moved\n# down.", wage=990)) == (991, 991)
    assert len(entries("run", "code")) == 1
    assert mean(comment="", wage=-10) == -9
    assert [each["replay_differs"] for each in entries("run", "code")] == [False, False]


def test_scenarios_share_no_library_with_each_other_or_with_rollout(run):
    scenarios = {"heavy": {"wage": 2.0}, "light": {"wage": 0.5}}
    config = tiny("scripted:Bound").evaluation(scenarios=scenarios).rollouts(env_kwargs={"wage": 7})
    for result in train(config, run, 2):
        scores = result["evaluation"]
        assert [scores["mean"], *(x["mean"] for x in scores["scenarios"].values())] == [1, 2, 0.5]
        assert rows(run, result["round"])["rewards"].max() == 7


@pytest.mark.parametrize(
    ("polite", "isolate"),
    [
        (True, False),
        pytest.param(False, False, marks=pytest.mark.slow),
        pytest.param(True, True, marks=pytest.mark.slow),
    ],
)
def test_a_simulator_that_can_be_open_only_once_has_scenarios(run, polite, isolate):
    config = tiny("scripted:Seat", polite=polite).environment(isolate=isolate)
    results = train(config.evaluation(scenarios={"more": {"lead": 2}}), run, 2)
    assert [each["evaluation"]["scenarios"]["more"]["mean"] for each in results] == [2, 2]


@pytest.mark.parametrize(
    ("simulator", "wrapper"),
    [
        ("Plant", "gymnasium.wrappers:NormalizeObservation"),
        ("Plant", "gymnasium.wrappers:NormalizeReward"),
        ("plants", "gymnasium.wrappers.vector:NormalizeReward"),
        ("normalized_plants", None),
    ],
)
def test_a_wrapper_with_running_statistics_is_refused(run, simulator, wrapper):
    config = tiny(f"scripted:{simulator}").environment(vector=simulator != "Plant")
    with pytest.raises(InputError, match=r"keeps running statistics.*policy.normalize_obs"):
        config.environment(wrappers=[wrapper] if wrapper else []).build(run)


def with_connector(name):
    return tiny("Echo").general(imports=["smoothing"]).policies(connectors=[name])


def test_a_connector_starts_anew_in_each_episode_and_for_each_row_of_a_batch(run):
    scores = train(with_connector("Smooth").evaluation(episodes=3), run)[0]["evaluation"]
    assert len(set(scores["returns"])) == 1
    import smoothing  # noqa: F401 (it registers the connector)

    policy = load_policy(run)
    first, second = policy.act([0.0]), policy.act([0.0])
    assert second == pytest.approx(1.8 * first)
    policy.reset()
    assert policy.act(np.zeros((2, 1))).tolist() == [pytest.approx(first)] * 2


def test_a_connector_whose_state_outlives_its_instance_is_refused(run):
    with pytest.raises(InputError, match="Keep a connector's state in its instance"):
        with_connector("SmoothForEver").build(run)
