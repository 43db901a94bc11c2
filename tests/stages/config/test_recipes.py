import pytest
from runs import tiny, train

from tqcflow.stages import TQCConfig
from tqcflow.stages.config.builder import given_settings
from tqcflow.stages.config.model import Config
from tqcflow.stages.config.resolve import resolve
from tqcflow.stages.config.values import value_at
from tqcflow.stages.errors import InputError


def resolved(env="Any-v0", **settings):
    return resolve(given_settings({"env.id": env, **settings}))


def test_new_runs_are_modern_and_classic_keeps_the_plain_defaults():
    assert (resolved().train.recipe, resolved().train.critic_blocks) == ("modern", 1)
    classic = resolved(**{"train.recipe": "classic"})
    assert classic.policy == Config().policy
    assert classic.train == Config().train.model_copy(update={"recipe": "classic"})
    assert resolved(preset="paper").train.recipe == "classic"


def test_the_preset_and_then_the_user_come_after_the_recipe():
    key = "train.top_quantiles_to_drop_per_net"
    assert resolved("Acrobot-v1").train.top_quantiles_to_drop_per_net == 0
    assert resolved("Acrobot-v1", **{key: 1}).train.top_quantiles_to_drop_per_net == 1


def test_the_large_preset_keeps_the_recipe_and_what_a_known_task_needs():
    config = resolved("Ant-v5", preset="large")
    assert (config.train.n_critics, config.train.updates_per_step) == (5, 2)
    assert (config.train.critic_blocks, config.rollout.random_steps) == (1, 5000)


@pytest.mark.parametrize(
    ("given", "key", "value"),
    [
        ({"policy.hidden": [64, 64]}, "policy.blocks", 0),
        ({"train.critic_blocks": 0}, "train.critic_hidden", [256, 256]),
        ({"policy.recurrent": "gru"}, "train.minibatch_size", 256),
        ({"train.n_quantiles": 1}, "train.top_quantiles_to_drop_per_net", 0),
        ({"train.alpha_lr": 0}, "train.normalize_returns", False),
        ({"train.normalize_returns": False}, "train.huber_threshold", 1),
    ],
)
def test_the_recipe_gives_way(given, key, value):
    section, name = key.split(".")
    assert resolved(**given).as_json()[section][name] == value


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
