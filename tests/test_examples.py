"""Every example learns. Where one takes minutes, a shorter version does."""

from contextlib import closing
from pathlib import Path

import pytest
from runs import train

from tqcflow.stages import TQCConfig, load_policy

pytestmark = pytest.mark.learning
EXAMPLES = Path(__file__).parent.parent / "examples"
# The best score must reach the number. The comment is about what an untrained policy scores.
CASES = {
    "masked": (-0.3, {}),  # −4
    "nested_actions": (-0.05, {}),  # −0.2
    "delayed_cue": (0.95, {}),  # −0.4
    "nim": (0.95, {"train.policies": ["first"]}),  # 0.3
    "hindsight": (0.9, {}),  # 0
    "held_noise": (90, {}),  # 0
    "vector": (475, {}),  # 9
    "mixed_actions": (0.9, {}),  # −0.3, and the best is 1
    "images": (0.95, {}),  # 0.25
    "own_encoder": (0.95, {}),
    "hooks": (-15, {}),  # −80
    "prioritized": (-15, {}),
    "data_parallel": (-30, {"train.device": "cpu"}),
    "spread": (-72, {"rounds": 5, "evaluate.episodes": 100}),  # −82, with a standard error of 2
    "hidden_velocity": (-1000, {"rounds": 6}),  # −1200
}


def scores(config, run):
    """Of each round that has one, as it is trained."""
    with config.build(run) as algorithm:
        for _ in range(algorithm.config.rounds):
            if result := algorithm.train()["evaluation"]:
                yield result[config.evaluate.metric]


def reaches(goal, config, run):
    with closing(scores(config, run)) as each:
        return any(score >= goal for score in each)


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.yaml")} == {*CASES, "tank"}


@pytest.mark.parametrize("name", CASES)
def test_an_example_learns(name, run, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    goal, overrides = CASES[name]
    config = TQCConfig.from_file(f"{name}.yaml").general(**overrides)
    assert reaches(goal, config, run)


def test_self_play_finds_the_winning_moves_of_nim(run, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    train(TQCConfig.from_file("nim.yaml"), run, 4)
    first = load_policy(run, policy="first")
    stones = [n for n in range(1, 12) if n % 4]
    assert [first.act(n, action_mask=[1, n > 1, n > 2]) for n in stones] == [n % 4 for n in stones]


@pytest.mark.parametrize(
    ("name", "overrides", "at_most"),
    [
        ("delayed_cue", {"policy.recurrent": None}, 0.3),
        ("hindsight", {"rollout.hindsight": 0}, 0.3),
    ],
)
def test_without_its_feature_an_example_fails(name, overrides, at_most, run, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    config = TQCConfig.from_file(f"{name}.yaml").general(**overrides)
    assert max(scores(config, run)) <= at_most


def test_cartpole_is_balanced_with_its_preset(run):
    assert reaches(475, TQCConfig().environment("CartPole-v1").evaluation(episodes=3), run)
