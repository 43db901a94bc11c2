import numpy as np
import pytest
import torch
from runs import rows, tiny, train

from tqcflow.stages import SampleBatch, load_policy, minibatches
from tqcflow.stages.learner.training_state import NowAndLater, TrainingState
from tqcflow.stages.learner.transitions import (
    Histories,
    read_histories,
    read_transitions,
)
from tqcflow.stages.learner.update import update
from tqcflow.stages.policy.acting import Actor
from tqcflow.stages.policy.loading import find_policy
from tqcflow.stages.policy.policy_file import PolicyFile
from tqcflow.stages.spaces.definitions import Box, Spaces
from tqcflow.stages.store.run import Run
from tqcflow.stages.train.replay import Replay
from tqcflow.stages.train.sequences import sample_sequences
from tqcflow.stages.train.settings import hyperparameters, initial_learner, learner_setup

BOX = Box.between(-np.ones(2), np.ones(2), np.float32)
pytestmark = pytest.mark.parametrize("kind", ["gru", "lstm"])


def untrained(kind):
    config = tiny().policies(recurrent=kind, memory_size=6)
    return config, PolicyFile.initial(config, "default", Spaces(observation=BOX, action=BOX))


def sequence(length, burn_in):
    rng = np.random.default_rng(length)
    obs = rng.standard_normal((length + 1, 2), np.float32)
    return SampleBatch(
        obs=obs[:-1],
        n_step_obs=obs[1:],
        policy_actions=rng.uniform(-1, 1, (length, 2)),
        n_step_return=rng.normal(size=length),
        n_step_discount=np.full(length, 0.9),
        action_mask=np.empty((length, 0)),
        n_step_action_mask=np.empty((length, 0)),
        n_step_offset=np.zeros(length, int),
        seq_lens=[length],
        state_in_obs=rng.standard_normal((1, 3, 2), np.float32),  # rubbish past `burn_in`
        state_in_length=[burn_in],
    )


def test_padding_changes_neither_state_nor_loss(kind):
    config, policy = untrained(kind)
    short, long = sequence(2, burn_in=3), sequence(5, burn_in=1)

    def states_and_losses(batch):
        settings = hyperparameters(config.train, policy.spec.head)
        setup = learner_setup(policy, initial_learner(config, "default", policy), settings)
        state = TrainingState(setup, "cpu")
        rows = read_transitions(batch, setup.columns).map(torch.tensor)
        histories = Histories(*map(torch.tensor, read_histories(batch, setup.preprocessor)))
        memories = (
            state.networks["actor"]
            .inputs(NowAndLater(rows.obs, rows.n_step_obs), histories)
            .now[:, 2:]
            .detach()
        )
        noise = torch.ones(2, batch.count, 2)
        return np.c_[memories, update(state, rows, noise, True, histories)[1]]

    together = states_and_losses(SampleBatch.concatenate([short, long]))
    assert together == pytest.approx(
        np.r_[states_and_losses(short), states_and_losses(long)], abs=1e-6
    )

    # Acting step by step, in numpy, arrives at the same states.
    actor = Actor(policy)
    state = actor.blank_states(1)
    for obs in [*long["state_in_obs"][0, :1], *long["obs"]]:
        _, state = actor.forward(obs[None], state)
    assert state[0, :6] == pytest.approx(together[-1, :6], abs=1e-6)


def test_sequences_stay_in_their_episode_and_burn_in_on_what_precedes_them(kind, run):
    config = tiny("Counter", length=10).policies(recurrent=kind, max_seq_len=4, burn_in=5)
    train(config.training(replay_capacity=17), run)
    opened = Run.existing(run)
    replay = Replay("default", find_policy(opened, 1, None).file, config.train)
    replay.update(opened, 1, {})
    found = set()
    for batch in minibatches(sample_sequences(replay, 1000, 4, 5, np.random.default_rng(0)), 4):
        own = np.split(batch["obs"][:, 0], np.cumsum(batch["seq_lens"])[:-1])
        for obs, before, length in zip(
            own, batch["state_in_obs"], batch["state_in_length"], strict=True
        ):
            found.add((tuple(before[:length, 0]), tuple(obs)))
    whole = {((), (0, 1, 2, 3)), ((0, 1, 2, 3), (4, 5, 6, 7)), ((3, 4, 5, 6, 7), (8, 9))}
    assert found == whole | {
        ((), (3,)),
        ((3,), (4, 5, 6, 7)),
    }  # the oldest episode has lost three rows


def test_memory_is_blank_in_each_episode_and_separate_for_each_agent(kind, run):
    train(tiny("Counter", length=3).policies(recurrent=kind).rollouts(num_envs=2), run, 2)
    assert rows(run, 2).count == 24
    policy = load_policy(run)
    first = [policy.act([1.0], agent=agent).item() for agent in "aab"]
    assert first[0] == first[2] != first[1]
    policy.reset()
    assert policy.act([1.0], agent="a").item() == first[0]
