import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from runs import classic, rows, tiny, train

from tqcflow.stages import CategoricalPolicy, load_policy
from tqcflow.stages.errors import InputError, SimulatorError

OBS = Box(-9, 9, (3,))
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("leading", [(), (4,), (2, 4)])
@pytest.mark.parametrize(
    ("space", "joint"), [(Discrete(3, start=-1), 3), (MultiDiscrete([2, 11], start=[0, 25]), 22)]
)
def test_a_call_gives_the_action_its_tensor_and_the_probabilities(space, joint, leading):
    policy = CategoricalPolicy(OBS, space, hidden=[8])
    action, indices, probs, hidden = policy(torch.randn(*leading, 3), deterministic=True)
    assert (indices.shape, probs.shape, hidden) == (
        (*leading, *space.shape),
        (*leading, joint),
        None,
    )
    assert np.array_equal(action, indices.numpy() + space.start)
    assert probs.sum(-1).numpy() == pytest.approx(1)
    flat = indices @ torch.tensor([11, 1]) if space.shape else indices
    assert (flat == probs.argmax(-1)).all()


def test_samples_follow_the_probabilities_and_obey_the_mask():
    policy = CategoricalPolicy(Dict(x=OBS, action_mask=MultiBinary(4)), Discrete(4), hidden=[8])
    output = policy(
        [{"x": [9, -9, 9], "action_mask": [1, 0, 1, 1]}] * 4000, rng=np.random.default_rng(0)
    )
    assert output.probs[0, 1] == 0
    assert np.bincount(output.action) / 4000 == pytest.approx(output.probs[0].numpy(), abs=0.03)
    assert 1 not in output.action


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_hidden_state_is_kept_passed_in_or_zeroed(kind):
    policy, obs = CategoricalPolicy(OBS, Discrete(3), [8], kind), RNG.normal(size=(6, 2, 3))
    whole = policy(obs)
    policy.reset()
    kept = [policy(step) for step in obs]
    assert torch.equal(torch.stack([each.probs for each in kept]), whole.probs)
    assert torch.equal(policy(obs[3:], kept[2].hidden).hidden, whole.hidden)

    resets = np.zeros((6, 2))
    resets[3, 0] = 1
    policy.reset()
    masked = policy(obs, resets=resets).probs
    policy.reset()
    assert torch.equal(masked[3:, 0], policy(obs[3:]).probs[:, 0])
    assert torch.equal(masked[:, 1], whole.probs[:, 1])
    assert not torch.equal(masked[3, 0], whole.probs[3, 0])
    with pytest.raises(InputError, match=r"reset\(\)"):
        policy(obs[0, :1])


def test_masks_are_stored_and_obeyed_by_random_steps_the_policy_and_evaluation(run):
    last = train(
        classic("Chooser").rollouts(steps=100).training(updates=300, actor_lr=0.01, critic_lr=0.01),
        run,
        2,
    )[1]
    for batch in rows(run, 1), rows(run, 2):
        assert {tuple(action) for action in batch["actions"]} == {(0, 25), (0, 26)}
        assert (batch["actions"] == batch["policy_actions"] + [0, 25]).all()
        for column in "action_mask", "new_action_mask":
            assert (batch[column] == [1, 1, 0, 0, 0, 0]).all()
    assert rows(run)["action_logp"] == pytest.approx(-np.log(2))
    assert last["evaluation"]["mean"] == 4
    assert last["metrics"]["default"]["entropy"] <= np.log(2)
    policy = load_policy(run)
    assert isinstance(policy, CategoricalPolicy)
    assert policy.act([0], action_mask=[0, 1, 1, 0, 0]).tolist() == [1, 25]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 1], "has 2 flags, but .* needs 5"),
        ([0] * 5, "allows no action"),
        ([2] * 5, "only 0 and 1"),
    ],
)
def test_a_wrong_mask_is_placed(run, mask, message):
    with pytest.raises(SimulatorError, match=f"episode r1-s0-e0.*action_mask.*{message}"):
        train(tiny("Chooser", mask=mask), run)


def test_nested_actions_reach_the_simulator_in_their_own_shapes(run):
    action = "Dict(z=Box(0, 10, (2,)), a=Tuple([Box(-4, -2, (), np.float64)]))"
    train(tiny("WithSpaces", action=action), run)
    batch = rows(run)
    assert batch["actions"] == pytest.approx(
        [-3, 5, 5] + batch["policy_actions"] * [1, 5, 5], abs=1e-5
    )
    chosen = load_policy(run).act([0])
    assert (chosen["z"].shape, chosen["z"].dtype, chosen["a"][0].dtype) == (
        (2,),
        np.float32,
        np.float64,
    )
