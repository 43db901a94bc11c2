"""The tuned recurrent update computes what the reference does, also over n steps."""

import numpy as np
import pytest
from runs import tiny, train

from tqcflow.stages import minibatches
from tqcflow.stages.learner.backends.reference import ReferenceLearner
from tqcflow.stages.learner.backends.tuned import TunedLearner
from tqcflow.stages.learner.transitions import read_histories
from tqcflow.stages.policy.loading import find_policy
from tqcflow.stages.store.run import Run
from tqcflow.stages.train.replay import Replay
from tqcflow.stages.train.sequences import sample_sequences
from tqcflow.stages.train.settings import hyperparameters, initial_learner, learner_setup


def prepared(config, run):
    (result,) = train(config.rollouts(steps=150), run)
    assert result["learner"].startswith("tuned")
    opened = Run.existing(run)
    config, policy = opened.config(), find_policy(opened, 1, None).file
    replay = Replay("default", policy, config.train)
    replay.update(opened, 1, {})
    rng, settings = np.random.default_rng(0), config.policy
    rows = sample_sequences(replay, 250, settings.max_seq_len, settings.burn_in, rng)
    state = initial_learner(config, "default", policy)
    for name in state.tensors:  # or mixing up targets and critics would go unnoticed
        state.tensors[name] = state.tensors[name] * np.float32(1.5) if name.startswith("targets") else state.tensors[name]  # fmt: skip
    setup = learner_setup(policy, state, hyperparameters(config.train, policy.spec.head))
    return setup, [*minibatches(rows, 40, rng=rng)]


@pytest.mark.parametrize(
    "config",
    [
        tiny("Pendulum-v1").policies(recurrent="lstm", max_seq_len=7).environment(max_episode_steps=30),
        tiny("CartPole-v1").policies(recurrent="gru", memory_size=16, max_seq_len=5, burn_in=3).training(n_step=3),
        tiny("Nested").policies(recurrent="gru", memory_size=48, burn_in=0).training(actor_delay=1, actor_value="mean", n_critics=3),
        tiny("Mixed").policies(recurrent="gru", memory_size=16, hidden=[96]).training(critic_hidden=[96]),
    ],
    ids=["lstm with blocks", "gru with choices and n steps", "mean of the critics", "mixed actions, folded"],
)  # fmt: skip
def test_gradients_and_first_steps_match(config, run):
    setup, batches = prepared(config, run)
    tuned, reference = (
        kind(setup, np.random.default_rng(1)) for kind in (TunedLearner, ReferenceLearner)
    )
    for number, batch in enumerate(batches):
        assert tuned.learn_on_batch(batch) == pytest.approx(reference.learn_on_batch(batch), rel=2e-3, abs=1e-5)  # fmt: skip
        ours, theirs = tuned.tensors(), reference.tensors()
        assert ours.keys() == theirs.keys()
        for name in (name for name in theirs if name.startswith("adam.m.") or "memory" in name):
            assert theirs[name].any(), name
            tolerance = 1e-4 if number == 0 and name.startswith("adam.m.") else 1e-2
            assert (
                np.abs(ours[name] - theirs[name]).max() <= tolerance * np.abs(theirs[name]).max()
            ), name


def test_a_target_remembers_all_the_steps_up_to_its_own(run):
    config = tiny("Counter", length=9).policies(recurrent="gru", max_seq_len=4, burn_in=9)
    _, batches = prepared(config.training(n_step=3, replay_capacity=10**4), run)
    for batch in batches:
        features, times, sequences, later = read_histories(batch, np.asarray)
        assert times.tolist() == batch["t"].tolist()
        assert later.tolist() == np.minimum(times + 3, 9).tolist()
        for sequence, end in zip(sequences, later, strict=True):
            assert features[: end + 1, sequence, 0].tolist() == [*range(end + 1)]
