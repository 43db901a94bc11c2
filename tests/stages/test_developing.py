"""A first hour: a notebook's code, `learn`, `play`, curricula, `init`, `list` and foreign keys."""

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest
from runs import command, contents, digests, rows, saved, summary, tiny, tqcflow, train
from simulators import Nested, Target

from tqcflow.flows.runners import open_runner
from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.config.foreign import OURS_FOR
from tqcflow.stages.config.settings import fields
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.files import open_store

ROOT = Path(__file__).parents[2]
SCRIPT = """
import gymnasium
from runs import tiny
from simulators import Target

WAGE = 7

class Paid(Target):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, WAGE, *rest

class Count:
    def on_episode_end(self, episode):
        episode.custom_metrics["wage"] = WAGE

def double(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)

gymnasium.register("Paid-v0", entry_point=Paid)
config = tiny().rollouts(callbacks=[Count()]).evaluation(baseline=lambda obs: 0)
for name, simulator in {"class": Paid, "id": "Paid-v0", "factory": lambda: Paid(length=2)}.items():
    with config.environment(simulator, wrappers=[double], isolate=name == "class").build(name) as run:
        result = run.train()
    print(result["evaluation"]["baseline"]["mean"], result["custom_metrics"]["wage"]["mean"])
"""


@pytest.mark.slow
def test_what_a_script_defines_works_there_and_is_asked_for_elsewhere():
    Path("script.py").write_text(SCRIPT)
    said = subprocess.check_output([sys.executable, "script.py"], text=True)
    assert said.split() == ["70.0", "7.0", "70.0", "7.0", "28.0", "7.0"]
    assert not [name for name, data in contents("class").items() if b"cloudpickle" in data]
    assert load_policy("class", 1).act([0.5]).shape == (1,)
    with pytest.raises(InputError, match=r"env.id: __main__:Paid was defined in a notebook or scr"):
        TQCConfig().build("class")
    with pytest.raises(InputError, match=r"--runner container cannot use .*__main__:Paid"):
        open_runner("container", None, TQCConfig.model_validate(summary("class")["config"]))


def test_instances_are_copied_and_kept_apart(run):
    configs = [tiny().environment(Target(length=n)).rollouts(num_envs=2) for n in (2, 5)]
    lengths = [
        train(each, run / str(n))[0]["evaluation"]["length"] for n, each in enumerate(configs)
    ]
    assert lengths == [2, 5]
    (locked := Target()).lock = threading.Lock()
    with pytest.raises(InputError, match=r"Target_instance.\d cannot be sent .*lock"):
        tiny().environment(locked).build(run / "locked")


def test_learn_adds_steps_and_stops_at_a_score(run, tmp_path, capsys):
    with tiny().rollouts(lag=1).build(run) as algorithm:
        assert len(algorithm.learn(50).learn(20).summary()["rounds"]) == 4
        assert "50/50" in capsys.readouterr().err
        algorithm.config.evaluation(stop_at=-100)
        assert len(algorithm.learn(1000).summary()["rounds"]) == 4
        algorithm.config.evaluation(limits={"min": {"min": 1}})  # now it is in breach
        assert len(algorithm.learn(20).summary()["rounds"]) == 5
    assert digests(run) == [x["digest"] for x in train(tiny().rollouts(lag=1), tmp_path / "a", 5)]


def test_a_flow_stops_at_a_score(prefect, run):
    from tqcflow.flows import training_flow

    config = tiny("Echo").training(updates=100, actor_lr=0.003, gamma=0).evaluation(stop_at=3)
    means = [each["evaluation"]["mean"] for each in training_flow(config, run, 50)["rounds"]]
    assert max(means[:-1], default=0) < 3 <= means[-1]


def test_a_curriculum_changes_only_what_is_collected(run):
    config = tiny(bonus=100).rollouts(env_kwargs={"bonus": [[0, 0], [40, 10]], "length": 2})
    results = train(config.environment(on_change="fail"), run, 4)
    paid = [rows(run, n)["rewards"] + np.abs(rows(run, n)["actions"] - rows(run, n)["obs"])[:, 0] for n in (1, 2, 3, 4)]  # fmt: skip
    assert np.mean(paid, axis=1) == pytest.approx([0, 5, 10, 10])
    assert {each["episodes"] for each in results} == {10}
    assert min(each["evaluation"]["mean"] for each in results) > 490
    for kwargs, message in ({"bonus": [[50, 0], [50, 1]]}, "steps must rise"), ({"x": 1}, "rollout.env_kwargs: .*'x'"):  # fmt: skip
        with pytest.raises(InputError, match=message):
            tiny().rollouts(env_kwargs=kwargs).build("refused")


@pytest.mark.parametrize("config", [tiny("Nested").policies(recurrent="gru"), tiny("CartPole-v1")])
def test_a_batch_gets_each_observations_action(config, run):
    train(config, run)
    env = gymnasium.make("CartPole-v1") if "Cart" in config.env.id else Nested()
    env.observation_space.seed(0)
    steps = [[env.observation_space.sample() for _ in range(3)] for _ in range(2)]
    alone, listed, stacked = (load_policy(run) for _ in range(3))
    for batch in steps:
        expected = np.array([alone.act(obs, agent=str(n)) for n, obs in enumerate(batch)])
        empty = gymnasium.vector.utils.create_empty_array(env.observation_space, 3)
        arrays = gymnasium.vector.utils.concatenate(env.observation_space, batch, empty)
        for found in listed.act(batch), stacked.act(arrays):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            assert found == pytest.approx(expected, abs=1e-6)


def test_play_films_the_first_held_out_episode_and_writes_nothing(run, capsys):
    with tiny("Echo").build(run) as algorithm:
        expected, before = algorithm.train()["evaluation"]["held_out"]["returns"][0], contents(run)
        played = algorithm.play()
        algorithm.export("policy.onnx")
    assert (played.length, played.total_reward) == (5, expected)
    assert "<video" in played._repr_html_()
    command("play", run, "--video=a.mp4", "--set=env.kwargs.length=8")
    assert "Round 1 played 8 steps" in capsys.readouterr().out
    assert len([*av.open("a.mp4").decode()]) == 8
    assert contents(run) == before
    assert Path("policy.onnx").stat().st_size


@pytest.mark.parametrize(
    ("simulator", "line"),
    [
        ("Pendulum-v1", "rounds: 8"),
        ("simulators:Goals", "hindsight: 4"),
        ("simulators:Endless", r"action_bounds: \[-1, 1\](.|\n)*\n  max_episode_steps: 1000"),
        ("simulators:rivals", "policy_mapping"),
    ],
)
def test_init_writes_a_config_that_trains(simulator, line, run):
    command("init", simulator, "--out=plant.yaml")
    text = Path("plant.yaml").read_text()
    assert re.search(rf"(?m)^ *{line}", text)
    assert len(text.splitlines()) < 30
    train(TQCConfig.from_file("plant.yaml").training(updates=1).evaluation(episodes=1), run)
    Path("all.yaml").write_text(re.sub(r"(?m)^( *)# (?=\w+: [^o])", r"\1", text))
    TQCConfig.from_file("all.yaml").validate()
    with pytest.raises(InputError, match="exists already"):
        command("init", simulator, "--out=plant.yaml")


def test_list_finds_runs_and_names_a_damaged_one(address, capsys):
    train(tiny(), f"{address}/a", 2), train(tiny().general(seed=3), f"{address}/more/b")
    for path in "notes.txt", "c/log/00000001.json":
        open_store(address).write(path, b"?")
    command("list", address, "--json")
    a, c, b = json.loads(capsys.readouterr().out)
    assert [(x["rounds"], x["env_steps"], x["seed"]) for x in (a, b)] == [(2, 40, 0), (1, 20, 3)]
    assert "is damaged" in c["error"]
    command("list", address)
    assert "more/b" in capsys.readouterr().out


def test_seeds_are_trained_and_compared(prefect, run, tmp_path):
    said = tqcflow("train", saved(tiny()), "--seeds=0,2", "--rounds=2", "--run", run).stdout
    assert "seed-2" in said
    assert "mean of 2 seeds" in (run / "report.html").read_text()
    assert digests(run / "seed-2") == [
        x["digest"] for x in train(tiny().general(seed=2), "alone", 2)
    ]
    command("report", run, "--out=again.html")
    assert Path("again.html").read_text() == (run / "report.html").read_text()


def test_bash_completes_commands_and_flags(capsys):
    command("completion", "bash")
    Path("script").write_text(capsys.readouterr().out)
    for words, wanted in ("tqcflow ev", "evaluate"), ("tqcflow train --see", "--seeds"):
        ask = f"source ./script; COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _tqcflow; echo $COMPREPLY"
        assert subprocess.check_output(["bash", "-c", ask], text=True).strip() == wanted


def test_other_libraries_keys_point_to_ours():
    for key, ours in (
        ("learning_rate", "train.actor_lr"),
        ("train.buffer_size", "train.replay_capacity"),
    ):
        with pytest.raises(InputError, match=f"{key} is not a setting. .* is {ours}"):
            TQCConfig().general(**{key: 1})
    page = (ROOT / "docs/migrating.md").read_text()
    for theirs, ours in OURS_FOR.items():
        assert f"`{theirs}`" in page
        assert set(re.findall(r"\w+\.[\w.]+", ours)) <= fields().keys()


@pytest.mark.learning
def test_the_example_notebook_runs_in_a_kernel():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/first_hour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=".", timeout=250)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if "data" in output]
    assert any("image/png" in each for each in shown)
    assert any("<video" in each.get("text/html", "") for each in shown)
    assert Path("boat.onnx").exists()
    (run,) = Path("runs").iterdir()
    assert summary(run)["served"]["mean"] > summary(run)["served"]["baseline"]["mean"]
