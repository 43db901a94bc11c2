import numpy as np
import pytest

from tqcflow.stages import SampleBatch, minibatches, standardized
from tqcflow.stages.batches.returns import add_discounted_returns, add_n_step_returns


def numbered(count):
    return SampleBatch(x=np.arange(count), y=np.arange(count)[:, None] * [10, 100])


def test_columns_must_align():
    assert (len(numbered(5)), list(dict(numbered(5)))) == (5, ["x", "y"])
    with pytest.raises(ValueError, match="column 'y' has 1 rows; the batch has 2"):
        SampleBatch(x=[1, 2], y=[1])


def test_selections_compose_also_after_a_column_is_replaced():
    taken = numbered(5).take([4, 2, 0])
    taken["z"] = [7, 8, 9]
    assert taken.take([2, 0]) == SampleBatch(x=[0, 4], y=[[0, 0], [40, 400]], z=[9, 7])


@pytest.mark.parametrize(
    ("count", "size", "sizes"), [(7, 3, [3, 3, 1]), (6, 3, [3, 3]), (2, 5, [2])]
)
def test_every_row_appears_once_with_its_columns(count, size, sizes):
    epoch = list(minibatches(numbered(count), size, True))
    assert [batch.count for batch in epoch] == sizes
    whole = SampleBatch.concatenate(epoch)
    assert sorted(whole["x"]) == list(range(count))
    assert (whole["y"][:, 1] == 100 * whole["x"]).all()


def test_order_is_kept_unless_shuffled():
    batch = numbered(100)
    assert SampleBatch.concatenate(list(minibatches(batch, 7, shuffle=False))) == batch
    assert SampleBatch.concatenate(list(minibatches(batch, 7, shuffle=True))) != batch


@pytest.mark.parametrize("size", [0, None])
def test_no_size_gives_the_batch_whole(size):
    assert list(minibatches(numbered(5), size, True)) == [numbered(5)]


def test_a_multi_agent_batch_is_refused():
    with pytest.raises(ValueError, match="by policy"):
        minibatches({"red": numbered(2), "blue": numbered(2)}, 1, True)


def test_standardized():
    assert standardized([1, 2, 3]) == pytest.approx([-1.224745, 0, 1.224745])
    assert standardized([0, 2e-6]) == pytest.approx([-0.01, 0.01])


def trajectories(*ends):
    """Each is (rewards, terminated, truncated)."""
    return SampleBatch.concatenate(
        [
            SampleBatch(train_rewards=np.array(r, float), terminateds=last & a, truncateds=last & b)
            for r, a, b in ends
            for last in [np.arange(len(r)) == len(r) - 1]
        ]
    )


def first_target(batch, n):
    add_n_step_returns(batch, 0.9, n)
    return batch["n_step_return"][0] + batch["n_step_discount"][0] * 10


@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 10), (True, False, 1), (True, True, 1)]
)
def test_only_a_time_limit_bootstraps(terminated, truncated, target):
    assert first_target(trajectories(([1], terminated, truncated)), n=1) == target


def test_n_steps_stop_at_a_time_limit_and_bootstrap_from_there():
    batch = trajectories(([1, 2], False, True), ([100, 100, 100, 100], True, False))
    assert first_target(batch, n=3) == pytest.approx(10.9)
    assert batch["n_step_offset"].tolist() == [1, 0, 2, 2, 1, 0]
    assert batch["n_step_return"] == pytest.approx([2.8, 2, 271, 271, 190, 100])
    assert batch["n_step_discount"] == pytest.approx([0.81, 0.9, 0.729, 0, 0, 0])


def test_discounted_returns_stay_inside_their_episode():
    batch = trajectories(([1, 2], False, True), ([4, 8, 16], True, False))
    add_discounted_returns(batch, 0.5)
    assert batch["discounted_return"].tolist() == [2, 2, 12, 16, 16]


def sequences(*lengths, **options):
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return SampleBatch(
        owner=owner,
        x=np.arange(len(owner)),
        seq_lens=lengths,
        state_in_0=10 * np.arange(len(lengths)),
        **options,
    )


@pytest.mark.parametrize(("lengths", "size"), [((2, 4, 1, 3, 4, 2), 5), ((4, 4), 4), ((1, 2), 99)])
def test_recurrent_batches_are_cut_by_whole_sequences_with_their_states(lengths, size):
    epoch = list(minibatches(sequences(*lengths), size, True))
    assert sorted(x for batch in epoch for x in batch["x"]) == list(range(sum(lengths)))
    for batch in epoch:
        assert 0 < batch.count <= size
        assert (np.repeat(batch["state_in_0"], batch["seq_lens"]) == 10 * batch["owner"]).all()
        assert (np.diff(batch["x"])[np.diff(batch["owner"]) == 0] == 1).all()


def test_sequences_keep_their_order_unless_shuffled():
    batch = sequences(*[1, 2, 3] * 20)
    assert SampleBatch.concatenate(list(minibatches(batch, 7, False))) == batch
    assert SampleBatch.concatenate(list(minibatches(batch, 7, True))) != batch


@pytest.mark.parametrize("batch", [sequences(2, 5), sequences(2, 2, max_seq_len=5)])
def test_a_minibatch_must_hold_the_longest_sequence(batch):
    with pytest.raises(ValueError, match="4 rows cannot hold a max_seq_len of 5"):
        minibatches(batch, 4, True)
