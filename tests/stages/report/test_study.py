"""What the return hides is on the page: chatter, a drained store, and a lead that is fragile."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from runs import command, learn, summary, tiny

from tqcflow.stages.envs.adapters.disturbed import Disturbance, disturbed
from tqcflow.stages.envs.adapters.make import make_simulator


class Seller(gym.Env):
    """It pays for following a sign that flips in each step, and that drains a store."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.store, self.sign = 0, 1.0, self.np_random.choice([-1, 1])
        return np.float32([self.sign]), {}

    def step(self, action):
        sold = float(action[0] * self.sign)
        self.t, self.store, self.sign = self.t + 1, self.store - sold / 10, -self.sign
        info = {"<b>store": self.store, "weather": self.np_random.normal(), "got": action[0]}
        reward = sold + self.np_random.normal(0, 0.01)
        return np.float32([self.sign]), reward, False, self.t == 10, info


def idle(obs):
    return [0.0]


def test_disturbances_reach_the_simulator():
    simulator = make_simulator(tiny(f"{__name__}:Seller").validate())
    worse = disturbed(simulator, Disturbance(delay=2, gain=1.2))
    worse.reset(0)
    got = [worse.step(np.float32([x]))[-1]["got"] for x in (0.1, 0.2, 0.9, 0.4, 0.5)]
    assert got == pytest.approx([0.12, 0.12, 0.12, 0.24, 1])


def test_chatter_a_drained_store_and_fragility_are_shown(run):
    config = tiny(f"{__name__}:Seller").training(updates=300).rollouts(steps=200)
    learn(config.policies(history=0).evaluation(baseline=f"{__name__}:idle"), run, 2)
    fresh = summary(run)["confirmation"]
    large = {x["signal"]: x for x in reversed(fresh["study"]["contrasts"]) if x["large"]}
    assert {"action_change", "info_<b>store"} <= large.keys()
    assert "info_weather" not in large
    margins = {x["name"]: x["policy"]["return"] for x in fresh["study"]["margins"]}
    assert margins["1 more step of delay"] < 0 < margins["2 more steps of delay"]
    assert margins["20% less gain"] == pytest.approx(0.8 * margins["as confirmed"], rel=0.02)
    (response,) = fresh["study"]["responses"]
    assert [np.sign(action) for _, action in response["policy"]] == [-1, 1]

    command("report", run, "--out", "page.html")
    page = Path("page.html").read_text()
    first_screen = re.search(r'<section class="verdict fit">.*?</section>', page, re.S)[0]
    assert "action_change: {max: baseline}" in first_screen
    assert "info_&lt;b&gt;store is" in first_screen
    assert f"mean return is {fresh['mean']:.5g}" in first_screen
    assert all(f">{x:.5g}<" in page for x in margins.values())
    assert "<b>store" not in page
