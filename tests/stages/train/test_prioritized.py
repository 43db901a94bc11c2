import numpy as np
import pytest

from tqcflow.stages import SampleBatch
from tqcflow.stages.train.prioritized import SumTree, carry_over, prioritized_sgd


@pytest.mark.parametrize("size", [1, 31, 33, 2000])
def test_the_tree_agrees_with_a_plain_cumulative_sum(size):
    rng = np.random.default_rng(0)
    values, uniform = rng.random(size), np.append(rng.random(500), [0, 1 - 2**-53])
    tree = SumTree(values)
    changed = rng.integers(size, size=50)
    values[changed] = 10
    tree.set(changed, values[changed])
    expected = np.searchsorted(np.cumsum(values) / values.sum(), uniform).clip(max=size - 1)
    assert (tree.draw(uniform) == expected).all()


def test_new_rows_get_the_highest_priority_and_old_ones_leave():
    assert carry_over(None, 2, 3).tolist() == [1, 1, 1]
    assert carry_over(np.float32([1, 5, 2]), 2, 4).tolist() == [5, 2, 5, 5]


def test_rows_are_drawn_and_weighted_by_their_loss():
    class Learner:
        seen = []

        def learn_on_batch(self, batch):
            self.seen.append(batch)
            return {"critic_loss": 0}

        def row_losses(self):
            return self.seen[-1]["loss"]

    priorities, rows = np.ones(2, np.float32), SampleBatch(loss=[1.0, 32.0])
    prioritized_sgd(rows, priorities, Learner(), 50, 200, np.random.default_rng(0))
    later = SampleBatch.concatenate(Learner.seen[1:])
    assert priorities == pytest.approx([1, 32], rel=1e-5)
    assert (later["loss"] == 32).mean() == pytest.approx(8 / 9, abs=0.01)  # 32 ** 0.6 = 8
    assert later["weights"] == pytest.approx(np.where(later["loss"] == 32, 8**-0.4, 1), rel=1e-5)
