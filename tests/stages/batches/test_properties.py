import gymnasium.spaces as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tqcflow.stages import SampleBatch, minibatches
from tqcflow.stages.batches.parquet import BatchMetadata, from_parquet, to_parquet
from tqcflow.stages.batches.returns import add_n_step_returns
from tqcflow.stages.spaces.from_gymnasium import convert_spaces

SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
LEAVES = st.one_of(
    st.builds(
        gym.Box,
        st.just(0),
        st.just(200),
        SHAPES,
        st.sampled_from([np.float32, np.float64, np.uint8, np.int32]),
    ),
    st.builds(gym.Box, st.just(-np.inf), st.just(np.inf), SHAPES, st.just(np.float64)),
    st.builds(gym.Discrete, st.integers(1, 9), start=st.integers(-(2**40), 2**40)),
    st.builds(gym.MultiDiscrete, st.lists(st.integers(1, 5), min_size=1, max_size=3)),
    st.builds(gym.MultiBinary, st.integers(1, 4)),
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(gym.Tuple)
        | st.dictionaries(st.text(max_size=3), inner, min_size=1, max_size=3).map(gym.Dict)
    ),
    max_leaves=6,
)


@given(SPACES, st.integers(1, 5))
def test_values_of_any_space_survive_parquet(space, rows):
    space.seed(rows)
    values, spaces = (
        [space.sample() for _ in range(rows)],
        convert_spaces(space, gym.Discrete(2), "it"),
    )
    metadata = BatchMetadata(spaces=spaces, env_version=None, gamma=0.9, n_step=1)
    data = to_parquet(SampleBatch(obs=[spaces.observation.flatten(x) for x in values]), metadata)
    batch, read = from_parquet(data)
    assert read == metadata
    for value, row in zip(values, batch["obs"], strict=True):
        assert np.array_equal(
            gym.flatten(space, read.spaces.observation.unflatten(row)), gym.flatten(space, value)
        )


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=30),
    st.integers(5, 40),
    st.booleans(),
    st.booleans(),
)
def test_an_epoch_has_every_row_once(lengths, size, shuffle, recurrent):
    rows = np.arange(sum(lengths))
    batch = SampleBatch(row=rows, twice=2 * rows)
    if recurrent:
        batch["seq_lens"], batch["state_in"] = lengths, np.cumsum(lengths) - lengths
    parts = list(minibatches(batch, size, shuffle, rng=np.random.default_rng(size)))
    seen = np.concatenate([part["row"] for part in parts])
    assert (np.sort(seen) if shuffle else seen).tolist() == rows.tolist()
    for part in parts:
        assert 0 < part.count <= size
        assert np.array_equal(part["twice"], 2 * part["row"])
        if recurrent:
            pairs = zip(part["state_in"], part["seq_lens"], strict=True)
            assert part["row"].tolist() == [
                first + t for first, length in pairs for t in range(length)
            ]
    assert recurrent or {part.count for part in parts[:-1]} <= {size}


@given(
    st.lists(
        st.tuples(st.floats(-100, 100), st.booleans(), st.booleans()), min_size=1, max_size=30
    ),
    st.floats(0, 1),
    st.integers(1, 8),
)
def test_n_step_returns_equal_a_naive_loop(steps, gamma, n):
    rewards, terminateds, truncateds = zip(*steps, strict=True)
    batch = SampleBatch(train_rewards=rewards, terminateds=terminateds, truncateds=truncateds)
    add_n_step_returns(batch, gamma, n)
    for row in range(len(steps)):
        total, discount, taken = 0, 1, 0
        for reward, terminated, truncated in steps[row : row + n]:
            total, discount, taken = (
                total + discount * reward,
                discount * gamma * (not terminated),
                taken + 1,
            )
            if terminated or truncated:
                break
        found = [batch[f"n_step_{name}"][row] for name in ("return", "discount", "offset")]
        assert found == pytest.approx([total, discount, taken - 1], abs=1e-9)
