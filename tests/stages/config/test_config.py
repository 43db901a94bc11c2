import re
from pathlib import Path

import hooks
import numpy as np
import pytest
from simulators import Counter

from tqcflow.stages import TQC, TQCConfig
from tqcflow.stages.config.conflicts import CONFLICTS
from tqcflow.stages.config.files import parse_assignments
from tqcflow.stages.config.given import given_settings
from tqcflow.stages.config.resolve import resolve
from tqcflow.stages.errors import InputError

FILES = {
    "yaml": "env:\n  id: Café-v0\n  kwargs: {day: 2026-01-31, mode: on}\n"
    "train:\n  actor_lr: 3e-4\n  replay_capacity: 1e6\nrollout:\n  steps: 10_000\nevaluate:\n",
    "toml": '[env]\nid = "Café-v0"\nkwargs = {day = 2026-01-31, mode = "on"}\n'
    "[train]\nactor_lr = 3e-4\nreplay_capacity = 1e6\n[rollout]\nsteps = 10_000\n[evaluate]\n",
    "json": '{"env": {"id": "Café-v0", "kwargs": {"day": "2026-01-31", "mode": "on"}},\n'
    '"train": {"actor_lr": 3e-4, "replay_capacity": 1e6}, "rollout.steps": 10000}\n',
}


def config_of(source, *assignments, stored=None):
    return resolve(given_settings(source, parse_assignments(assignments)), stored)


def written(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("suffix", "encoding"),
    [
        (s, e)
        for s in FILES
        for e in ("utf-8", "utf-8-sig", "utf-16")
        if (s, e) != ("toml", "utf-16")
    ],
)
def test_every_way_of_saving_gives_the_same_config(suffix, encoding, ending):
    config = config_of(
        written(f"c.{suffix.upper()}", FILES[suffix].replace("\n", ending), encoding)
    )
    assert (config.env.id, config.env.kwargs) == ("Café-v0", {"day": "2026-01-31", "mode": "on"})
    numbers = config.train.actor_lr, config.train.replay_capacity, config.rollout.steps
    assert list(map(repr, numbers)) == ["0.0003", "1000000", "10000"]


@pytest.mark.parametrize(("text", "steps"), [("1e6", 1_000_000), ("10_000", 10_000)])
def test_steps_as_people_type_them(text, steps):
    file = written("c.yaml", f"env: {{id: X}}\nrollout: {{steps: {text}}}")
    assert (
        config_of(file).rollout.steps
        == config_of("X", f"rollout.steps={text}").rollout.steps
        == steps
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "train:\n  n_quantile: 3", "c.yaml:2: train.n_quantile is not a setting. Did you mean train.n_quantiles?"),
        ("c.yaml", "gamma: 0.9", "c.yaml:1: gamma is not a setting. Did you mean train.gamma?"),
        ("c.yaml", "seed: 1\ntrain:\n  tau: 1.5", "c.yaml:3: train.tau cannot be 1.5: it should be less than or equal to 1."),
        ("c.yaml", "rounds: true", "c.yaml:1: rounds cannot be True: it should be a number"),
        ("c.yaml", "train:\n  tau: 0,5", "c.yaml:2: train.tau cannot be '0,5'"),
        ("c.yaml", "policy: {hidden: [64, 0]}", "c.yaml:1: policy.hidden cannot be 0"),
        ("c.yaml", "env: Pendulum-v1", "c.yaml:1: env is a section, so it takes settings such as env.id"),
        ("c.yaml", "seed: 1\nseed: 2", 'c.yaml:2: not valid YAML: while constructing a mapping, found duplicate key "seed"'),
        ("c.yaml", "env.id: A\nenv: {id: B}", "c.yaml:2: env.id is given twice"),
        ("c.yaml", "env:\n\tid: A", "c.yaml:2: not valid YAML"),
        ("c.yaml", "seed:\xa01\nenv:\n  id: A", "It has a no-break space"),
        ("c.yaml", "seed: !!python/object/apply:os.getpid []", "c.yaml:1: not valid YAML"),
        ("c.yaml", "- seed", "c.yaml: a config file holds keys and values"),
        ("c.yaml", "", "no simulator is named"),
        ("c.toml", "seed = 1\nrounds = ", "c.toml: not valid TOML"),
        ("c.json", '{"seed": 1,\n}', "c.json:2: not valid JSON"),
        ("c.json", '{"seed": 1, "seed": 2}', "c.json: found duplicate key 'seed'"),
        ("c.ini", "seed = 1", "must end in .yaml"),
    ],
)  # fmt: skip
def test_a_wrong_file_says_where_and_why(name, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        config_of(written(name, text))


def test_a_missing_file_is_not_taken_for_an_environment():
    with pytest.raises(InputError, match=r"gone.yaml: cannot read this config file"):
        config_of("gone.yaml")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.gamma", "write KEY=VALUE"),
        ("policy.hidden=[1,", "not YAML"),
        ("train.gama=1", "--set: train.gama is not a setting. Did you mean train.gamma?"),
        ("train.n_quantiles=0", "train.n_quantiles cannot be 0"),
        ("train.n_critics=0", "train.n_critics cannot be 0"),
        ("train.top_quantiles_to_drop_per_net=-1", "train.top_quantiles_to_drop_per_net cannot be -1"),
        ("train.top_quantiles_to_drop_per_net=25", "--set: train.top_quantiles_to_drop_per_net (25) must be less than train.n_quantiles (25)"),
        ("train.actor_lr=0", "train.actor_lr cannot be 0"),
        ("train.tau=.nan", "train.tau cannot be nan"),
        ("rollout.steps=2.5", "rollout.steps cannot be 2.5"),
        ("train.keep_learners=1", "greater than or equal to 2 or it should be 'all'"),
        ("train.standardize_fields=[advantages]", "cannot be 'advantages': it should be 'rewards'"),
        ("train.device=gpu", "train.device cannot be 'gpu': it should be auto, cpu, cuda or cuda:N"),
        ("env.wrappers=[Clip]", "env.wrappers cannot be 'Clip': it should be module:name"),
        ("run_on.train.memory=4", "it should be a size such as 512m or 4g"),
        ("run_on.train.env=[KEY=value]", "a variable's name, without its value"),
    ],
)  # fmt: skip
def test_a_wrong_assignment_is_named(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        config_of("X", assignment)


def test_defaults_then_preset_then_file_then_assignments():
    text = "env: {id: Pendulum-v1, kwargs: {g: 9, m: 1}}\ntrain: {critic_lr: 0.02, alpha_lr: 0.02}"
    config = config_of(
        written("c.yml", text), "train.alpha_lr=0.03", "env.kwargs.g=3", "train.recipe=classic"
    )
    train = config.train
    assert (train.tau, train.actor_lr, train.critic_lr, train.alpha_lr) == (0.005, 3e-4, 0.02, 0.03)
    assert config.env.kwargs == {"g": 3, "m": 1}
    assert (config.rounds, config_of("Pendulum-v1", "preset=none").rounds) == (8, 100)


def test_a_stored_config_replaces_defaults_and_preset():
    stored = config_of("Pendulum-v1", "train.actor_lr=0.5").as_json()
    config = config_of("Pendulum-v1", "rounds=7", stored=stored)
    assert (config.train.actor_lr, config.rounds) == (0.5, 7)


@pytest.mark.parametrize(("env", "drop"), [("Hopper-v5", 5), ("HalfCheetah-v4", 0), ("Ant-v5", 2)])
def test_the_papers_settings(env, drop):
    train = config_of(env, "preset=paper").train
    assert (train.n_critics, train.critic_hidden) == (5, [512, 512, 512])
    assert train.top_quantiles_to_drop_per_net == drop


def test_the_builder_changes_only_what_it_is_given():
    config = TQC.get_default_config()
    assert config.environment("Pendulum-v1").training(critic_lr=1e-3).training(tau=0.5) is config
    config.training(recipe="classic").policies(hidden=(8, 8)).environment(
        kwargs={"g": np.float64(2)}
    )
    config.rollout.steps = 5
    resolved = config_of(config.validate())
    assert (resolved.train.critic_lr, resolved.train.actor_lr, resolved.train.tau) == (
        1e-3,
        3e-4,
        0.5,
    )
    assert (resolved.policy.hidden, resolved.rollout.steps) == ([8, 8], 5)
    assert resolved.env.kwargs == {"g": 2}
    assert TQCConfig().train.tau == 0.02


def test_the_builder_checks_keys_at_once_and_values_together():
    with pytest.raises(ValueError, match=r"Did you mean train.n_critics"):
        TQCConfig().training(n_critic=2)
    config = TQCConfig().training(n_quantiles=3, top_quantiles_to_drop_per_net=3)
    with pytest.raises(
        ValueError, match=r"per_net \(3\) must be less than train.n_quantiles \(3\)"
    ):
        config.validate()
    config.training(n_quantiles=4).validate()


def test_the_builder_reads_a_file():
    config = TQCConfig.from_file(written("c.yaml", FILES["yaml"])).training(tau=0.5)
    assert config_of(config) == config_of("c.yaml", "train.tau=0.5")


ON = {"policy.recurrent": "gru", "rollout.hindsight": "true", "train.prioritized": "true"}
ON |= {"rollout.postprocessors": "[a:b]", "train.standardize_fields": "[rewards]"}
ON |= {"env.vector": "true", "env.isolate": "true", "rollout.callbacks": "[a:b]"}
ON |= {"rollout.info_columns": "[cost]", "policy.connectors": "[Notches]"}
ON |= {"policy.bounds": "a:b", "policy.residual": 0.5, "env.randomize": "{a: [1, 2]}"}


@pytest.mark.parametrize("keys", CONFLICTS, ids="+".join)
def test_options_that_do_not_combine_are_refused_with_the_reason(keys):
    assignments = [f"{key}={ON.get(key, 2)}" for key in keys]
    for assignment in assignments:
        config_of("X", "evaluate.baseline=a:b", assignment)
    with pytest.raises(
        InputError, match=f"{keys[0]} does not combine with {keys[1]}: {CONFLICTS[keys]}"
    ):
        config_of("X", *assignments)


def test_a_minibatch_must_hold_a_sequence():
    with pytest.raises(
        InputError, match=r"minibatch_size \(8\) must be at least policy.max_seq_len \(16\)"
    ):
        config_of("X", "policy.recurrent=lstm", "train.minibatch_size=8")


def test_the_builder_takes_classes_and_functions_that_a_worker_can_import():
    config = (
        TQCConfig()
        .environment(Counter, policy_mapping=hooks.by_coin)
        .rollouts(callbacks=[hooks.Diary])
    )
    resolved = config_of(config)
    assert (resolved.env.id, resolved.env.policy_mapping) == ("simulators:Counter", "hooks:by_coin")
    assert resolved.rollout.callbacks[0].id == "hooks:Diary"
    config.environment(policy_mapping=lambda agent, episode: "p")
    assert config_of(config).env.policy_mapping.startswith("__main__:")
