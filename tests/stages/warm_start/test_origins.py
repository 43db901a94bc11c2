"""Starting from another run, and from models that real Stable-Baselines3 saves."""

import base64
import io
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import plants
import pytest
from gymnasium.wrappers import TimeLimit
from runs import command, contents, digests, rows, tiny, train
from simulators import Parts

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.run import Run

pytestmark = pytest.mark.slow


def starting_from(source, simulator="Pendulum-v1", **kwargs):
    config = TQCConfig().environment(simulator, kwargs=kwargs, max_episode_steps=20)
    config.rollouts(steps=20).training(updates=6).evaluation(episodes=1)
    return config.general(start_from=str(source))


def test_a_run_gives_its_policy_and_is_then_not_needed(run, tmp_path):
    train(tiny().policies(activation="tanh", obs_clip=1), "old", 2)
    shutil.copytree("old", "copy")
    for each in run, tmp_path / "twin":
        starting_from("old", "simulators:Target", bonus=1).build(each).close()
    shutil.rmtree("old")
    assert load_policy(run, 0).act([0.9]) == load_policy("copy").act([0.9])
    train(TQCConfig(), run, 2), train(starting_from("old", "simulators:Target"), run)
    assert set(rows(run)["source"]) == {"policy"}
    assert train(TQCConfig(), tmp_path / "twin")[0]["digest"] == digests(run)[0]
    command("fork", run, "--round", 1, "--to", "fork")
    command("gc", "fork"), command("verify", "fork")

    before = contents(run)
    next(run.glob("checkpoints/000000-start*")).unlink()
    shutil.move("copy", "old")
    TQCConfig().build(run).close()
    assert contents(run).keys() >= before.keys()


def test_critics_are_copied_where_they_fit(run, tmp_path):
    train(tiny(), "old")
    train(tiny().general(start_from="old"), run)
    train(tiny().general(start_from="old").training(n_critics=3), tmp_path / "other")
    copied = [[*Run.existing(each).state.start.learners] for each in (run, tmp_path / "other")]
    assert copied == [["default"], []]


def test_what_does_not_fit_is_refused_before_anything_is_written(run):
    train(tiny(), "old")
    for config, message in [
        (starting_from("old"), r"old has observations Box.*\(1,\).*Pendulum-v1 has .*\(3,\)"),
        (tiny(scale=2).general(start_from="old"), r"actions Box\(\[-1.\].*actions Box\(\[-2.\]"),
        (tiny().general(start_from="old").policies(hidden=[9]), r"hidden cannot be \[9\].*\[16\]"),
        (starting_from("log"), r"no run at .*log. It takes logs, baseline, or"),
        (starting_from("gone.zip"), r"start_from gone.zip does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            config.build(run)
    assert not run.exists()


def sb3_model(algorithm, env, normalize=None, steps=110, **options):
    """Saves model.zip, and returns its deterministic action as a function."""
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    vector = DummyVecEnv([lambda: env])
    vector = VecNormalize(vector, **normalize) if normalize else vector
    kind = getattr(sb3_contrib if algorithm == "TQC" else stable_baselines3, algorithm)
    policy = "MultiInputPolicy" if isinstance(env, Parts) else "MlpPolicy"
    model = kind(policy, vector, buffer_size=200, batch_size=8, seed=0, **options).learn(steps)
    model.save("model.zip")
    if normalize:
        vector.save("statistics.pkl")
    seen = vector.normalize_obs if normalize else lambda obs: obs
    return lambda obs: model.predict(seen(obs), deterministic=True)[0]


@pytest.mark.parametrize("case", ["SAC", "TQC", "normalised", "parts", "some parts"])
def test_a_stable_baselines3_model_acts_alike_and_trains_on(run, case):
    import torch

    env, config = gymnasium.make("Pendulum-v1"), starting_from("model.zip")
    if "parts" in case:
        env, config = Parts(), starting_from("model.zip", "simulators:Parts")
        theirs = sb3_model("SAC", env, {"norm_obs_keys": ["z", "a"] if case == "parts" else ["z"]})
    elif case == "normalised":
        networks = {"net_arch": {"pi": [9, 7, 5], "qf": [8]}, "activation_fn": torch.nn.Tanh}
        theirs = sb3_model("TQC", env, {"clip_obs": 1.5}, policy_kwargs=networks)
    else:
        theirs = sb3_model(case, env)
    if Path("statistics.pkl").exists():
        config.general(start_statistics="statistics.pkl")
    train(config, run, 2)
    observations = [env.observation_space.sample() for _ in range(50)]
    expected = np.array([*map(theirs, observations)])
    copied, trained = (np.array([*map(load_policy(run, n).act, observations)]) for n in (0, 2))
    assert copied == pytest.approx(expected, abs=1e-5)
    assert expected.std() > 0.01
    assert (trained != copied).any()


def test_models_that_would_act_otherwise_are_named(run):
    for algorithm, options, message in ("SAC", {"use_sde": True}, "gSDE"), ("TD3", {}, "not SAC"):
        sb3_model(algorithm, gymnasium.make("Pendulum-v1"), **options)
        with pytest.raises(InputError, match=f"cannot be copied: .*{message}"):
            starting_from("model.zip").build(run)


@pytest.mark.parametrize("simulator", ["Pendulum-v1", "plants:Gauged", "plants:Hot"])
@pytest.mark.parametrize("normalize", [None, {"clip_obs": 5}])
@pytest.mark.parametrize("steps", [110, 120], ids=["in an episode", "just reset"])
def test_a_model_is_asked_for_its_statistics_only_if_it_had_some(run, simulator, normalize, steps):
    kwargs = {"sight": 50} if "Gauged" in simulator else {}
    made = (
        gymnasium.make(simulator) if "-v" in simulator else getattr(plants, simulator[7:])(**kwargs)
    )
    sb3_model("SAC", TimeLimit(made, 20), normalize, steps, policy_kwargs={"net_arch": [8]})
    config = starting_from("model.zip", simulator, **kwargs)
    if normalize:
        with pytest.raises(InputError, match="looks trained with VecNormalize"):
            config.build(run)
        config.general(start_statistics="none")
    config.build(run).close()
    assert Run.existing(run).state.start


def test_an_extractor_without_weights_is_refused_and_pixels_are_scaled(run):
    from stable_baselines3.common.torch_layers import FlattenExtractor

    class Centre(FlattenExtractor):  # cloudpickle stores it whole, as it does a script's
        def forward(self, x):
            return x - 0.5

    sb3_model(
        "SAC", gymnasium.make("Pendulum-v1"), policy_kwargs={"features_extractor_class": Centre}
    )
    with pytest.raises(InputError, match="it has the feature extractor Centre"):
        starting_from("model.zip").build(run)

    theirs = sb3_model("SAC", env := plants.Speckled(), policy_kwargs={"net_arch": [8]})
    starting_from("model.zip", "plants:Speckled").build(run).close()
    for obs in (env.observation_space.sample() for _ in range(9)):
        assert load_policy(run, 0).act(obs) == pytest.approx(theirs(obs), abs=1e-5)


class Trap:
    def __reduce__(self):
        return open, (str(Path("sprung").absolute()), "w")


@pytest.mark.parametrize("place", ["observation_space", "policy.pth", "statistics.pkl"])
def test_nothing_in_such_a_file_is_executed(run, place):
    import torch

    sb3_model("SAC", gymnasium.make("Pendulum-v1"), {"clip_obs": 5})
    with zipfile.ZipFile("model.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if place == "policy.pth":
        torch.save({"actor": Trap()}, sink := io.BytesIO())
        members[place] = sink.getvalue()
    elif place == "statistics.pkl":
        Path(place).write_bytes(pickle.dumps(Trap()))
    else:
        trap = {":serialized:": base64.b64encode(pickle.dumps(Trap())).decode()}
        members["data"] = json.dumps(json.loads(members["data"]) | {place: trap})
    with zipfile.ZipFile("model.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    with pytest.raises(InputError, match=r"is not a (model|file) that"):
        starting_from("model.zip").general(start_statistics="statistics.pkl").build(run)
    assert not Path("sprung").exists()
