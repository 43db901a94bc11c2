"""Callbacks, post-processors and mappings that the tests name in configs."""

import numpy as np


class Misspelt:
    def on_episode_ends(self, episode):
        pass


class Diary:
    def __init__(self, name="steps"):
        self.name = name

    def on_episode_start(self, episode):
        episode.user_data["seen"] = [f"start {episode.length}"]

    def on_episode_step(self, episode):
        episode.user_data["seen"].append(f"step {episode.length}")
        episode.hist_data[self.name].append(episode.length)

    def on_episode_end(self, episode):
        episode.user_data["seen"].append("end")
        episode.custom_metrics |= {"slot": episode.env_id, "unknown": np.nan}

    def on_postprocess_trajectory(self, episode, agent, batch, others):
        batch["diary"] = [", ".join(episode.user_data["seen"])] * batch.count
        batch["train_rewards"] = batch["train_rewards"] + 100


def scale(batch, others, episode, by):
    batch["train_rewards"] *= by


def envy(batch, others, episode):
    """Each is paid the others' total reward."""
    batch["train_rewards"][:] = sum(other["rewards"].sum() for other in others.values())
    return batch


def misbehave(batch, others, episode, how):
    if how == "replace":
        batch["rewards"] = batch["rewards"] * 2
    elif how == "in place":
        batch["obs"] += 1
    elif how == "nan":
        batch["train_rewards"][1] = np.nan
    elif how == "sometimes" and episode.id.endswith("e0"):
        batch["extra"] = batch["t"]
    elif how == "return":
        return 5


def by_coin(agent, episode):
    return "rival" if agent == "b" and episode.seed % 2 else "main"


def follow(obs):
    """Perfect on Target."""
    return obs


def idle(obs):
    return 0


class Ramp:
    """Acts 0.25, 0.5, … in each episode."""

    def __init__(self):
        self.level = 0.0

    def __call__(self, obs):
        self.level += 0.25
        return [self.level]


def two_actions(obs):
    return [0, 0]


class Forgetful:
    def on_episode_step(self, episode):
        if episode.id == "r1-s0-e1":
            raise KeyError("step")


def digits(obs, action, new_obs):
    return 100 * obs[0] + 10 * action[0] + new_obs[0]


class Drifting:
    """A controller with a state: half of what `Target(scale=10)` wants, and more with each step."""

    steps = -1

    def __call__(self, obs):
        self.steps += 1
        return 5 * obs.astype(float) + 0.1 * self.steps
