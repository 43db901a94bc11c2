import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from runs import tiny, train

from tqcflow.flows import training_flow
from tqcflow.stages import TQCConfig
from tqcflow.stages.config.given import given_settings
from tqcflow.stages.config.model import Config
from tqcflow.stages.config.resolve import differences, resolve
from tqcflow.stages.config.rules import section_of
from tqcflow.stages.config.settings import Setting, fields
from tqcflow.stages.config.stored import RETIRED
from tqcflow.stages.config.values import value_at
from tqcflow.stages.errors import InputError


def resolved(env="Any-v0", **settings):
    return resolve(given_settings({"env.id": env, **settings}))


def whole(config):
    return resolve(given_settings(config)).as_json()


KEYS = [key for key, field in fields().items() if not section_of(field) and key != "env.id"]
CONFIGS = {
    "defaults": lambda: TQCConfig().environment("Any-v0"),
    "a known task": lambda: TQCConfig().environment("Acrobot-v1").training(gamma=0.9),
    "classic": lambda: TQCConfig().environment("CartPole-v1").training(recipe="classic"),
    "paper": lambda: TQCConfig().general(preset="paper").environment("Hopper-v5"),
    "large": lambda: TQCConfig(preset="large", env={"id": "Ant-v5"}, policy={"hidden": [64]}),
    "nested values": lambda: tiny(bonus=1).training(actor_lr=[[0, 0.1], [9, 0]]).evaluation(limits={"length": [0, 9]}),
}  # fmt: skip


def through_prefect(config):
    sent = json.loads(json.dumps(training_flow.serialize_parameters({"config": config})))
    return training_flow.validate_parameters(sent)["config"]


def through_yaml(config):
    YAML().dump(config.model_dump(mode="json"), Path("config.yaml"))
    return TQCConfig.from_file("config.yaml")


TRIPS = {
    "json": lambda config: TQCConfig.model_validate_json(config.model_dump_json()),
    "yaml": through_yaml,
    "prefect": through_prefect,
    "dict": lambda config: TQCConfig(**config.model_dump()),
    "check --json": lambda config: TQCConfig().general(**whole(config)),
}


def test_the_fields_hold_the_values_that_run():
    assert resolved().as_json() == Config(env={"id": "Any-v0"}).as_json()


@pytest.mark.parametrize("name", CONFIGS)
def test_setting_a_key_to_its_own_value_changes_nothing(name):
    usual, given = whole(CONFIGS[name]()), given_settings(CONFIGS[name]())
    assert CONFIGS[name]().as_json() == usual  # the attributes show it too
    for key in KEYS:
        value = reduce(getitem, key.split("."), usual)
        assert resolve([*given, Setting(key, value)]).as_json() == usual, key


@pytest.mark.parametrize("trip", TRIPS)
@pytest.mark.parametrize("name", CONFIGS)
def test_a_round_trip_changes_nothing(name, trip):
    assert whole(TRIPS[trip](CONFIGS[name]())) == whole(CONFIGS[name]())


@pytest.mark.parametrize("trip", ["json", "yaml", "prefect"])
def test_a_change_to_a_stored_run_stays_that_one_change(trip):
    assert given_settings(TRIPS[trip](TQCConfig().training(tau=0.02))) == [
        Setting("train.tau", 0.02)
    ]


def test_what_a_preset_showed_goes_with_it():
    config = TQCConfig().environment("Pendulum-v1").training(recipe="classic")
    assert (config.rounds, config.policy.hidden) == (8, [256, 256])
    config.train.critic_hidden.append(7)
    config.environment("Any-v0").training(recipe="modern")
    assert (config.rounds, config.policy.hidden) == (100, [128])
    assert whole(config)["train"]["critic_hidden"] == [256, 256, 7]


def test_classic_is_the_published_learner():
    train = resolved(**{"train.recipe": "classic"}).train
    assert (train.critic_hidden, train.critic_blocks, train.tau) == ([256, 256], 0, 0.005)
    assert resolved(preset="paper").train.minibatch_size == 256


@pytest.mark.parametrize("key", RETIRED)
def test_a_retired_key_is_refused_with_the_reason_but_a_stored_one_opens(key):
    with pytest.raises(InputError, match=f"{key} is not a setting. Delete it: .* always"):
        resolved(**{key: True})
    stored = resolved().as_json()
    stored["env"][key.removeprefix("env.")] = False
    assert resolve([], stored) == resolved()


def test_the_preset_and_then_the_user_come_after_the_recipe():
    classic = {"train.recipe": "classic", "preset": "large"}
    assert resolved(**classic).train.tau == 0.01
    assert resolved(**classic, **{"train.tau": 0.3}).train.tau == 0.3


def test_the_large_preset_keeps_the_recipe_and_a_known_tasks_rounds():
    config = resolved("Ant-v5", preset="large")
    assert (config.train.n_critics, config.train.updates_per_step) == (5, 2)
    assert (config.train.critic_blocks, config.rounds) == (1, 1000)


@pytest.mark.parametrize(
    "given",
    [
        {"policy.hidden": [64, 64]},
        {"train.critic_blocks": 0},
        {"policy.recurrent": "gru"},
        {"train.n_quantiles": 1},
        {"train.alpha_lr": 0},
        {"train.normalize_returns": False},
        {"train.standardize_fields": ["rewards"]},
        {"rollout.steps": 7},
    ],
    ids=str,
)
def test_no_key_changes_another(given):
    assert differences(resolved().as_json(), resolved(**given).as_json()) == given


@pytest.mark.parametrize(("quantiles", "dropped"), [(25, 5), (10, 2), (1, 0)])
def test_auto_drops_a_fifth_of_the_quantiles(quantiles, dropped):
    assert resolved(**{"train.n_quantiles": quantiles}).train.dropped_quantiles == dropped


def test_a_stored_runs_recipe_cannot_change():
    with pytest.raises(InputError, match=r"train.recipe cannot change"):
        resolve(given_settings({"train.recipe": "classic"}), resolved().as_json())


@pytest.mark.parametrize(("step", "value"), [(0, 4), (10, 4), (15, 3), (25, 5), (99, 8)])
def test_a_schedule_has_straight_lines_and_level_ends(step, value):
    assert value_at([(10, 4), (20, 2), (30, 8)], step) == value


@pytest.mark.parametrize("schedule", [[], [[5, 0.1], [5, 0.2]], [[0, 2]], [0.1, 0.2]])
def test_a_wrong_schedule_is_refused(schedule):
    with pytest.raises(InputError, match=r"train.actor_lr cannot be"):
        resolved(**{"train.actor_lr": schedule})


def test_a_round_takes_its_rate_from_the_schedule(run, tmp_path):
    scheduled = train(tiny().training(critic_lr=[[0, 0.5], [40, 0]]), run, 2)
    train(tiny().training(critic_lr=0.5), tmp_path / "by hand")
    (second,) = train(TQCConfig().training(critic_lr=0.25), tmp_path / "by hand")
    assert second["digest"] == scheduled[1]["digest"]
