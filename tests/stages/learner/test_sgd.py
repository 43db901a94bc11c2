import numpy as np
import pytest

from tqcflow.stages import SampleBatch, do_minibatch_sgd


class Recorder:
    def __init__(self):
        self.seen = []

    def learn_on_batch(self, batch):
        self.seen.append(batch)
        return {"call": len(self.seen)}


def test_statistics_are_the_last_epochs_mean():
    learner = Recorder()
    result = do_minibatch_sgd(SampleBatch(x=range(5)), {"default": learner}, 3, 2, [])
    assert result == {"default": {"call": 8}}
    assert [batch.count for batch in learner.seen] == [2, 2, 1] * 3


def test_each_policy_gets_its_own_rows_and_one_without_is_skipped():
    learners = {name: Recorder() for name in "abcd"}
    samples = {"a": SampleBatch(x=[1]), "b": SampleBatch(x=[2]), "c": SampleBatch(x=[])}
    assert list(do_minibatch_sgd(samples, learners, 1, 4, [])) == ["a", "b"]
    assert [[b["x"].tolist() for b in each.seen] for each in learners.values()] == [
        [[1]],
        [[2]],
        [],
        [],
    ]


def test_standardizing_is_over_the_whole_batch_and_leaves_the_callers_alone():
    learner, batch = Recorder(), SampleBatch(x=[9.0, 1, 3], y=[0, 1, 3]).take([1, 2])
    do_minibatch_sgd(batch, {"default": learner}, 1, 1, ["x"])
    assert sorted((b["y"][0], b["x"][0]) for b in learner.seen) == [(1, -1), (3, 1)]
    assert batch["x"].tolist() == [1, 3]


def test_standardizing_an_unknown_column_is_refused():
    with pytest.raises(ValueError, match="'advantages'"):
        do_minibatch_sgd(SampleBatch(x=np.ones(2)), {"default": Recorder()}, 1, 1, ["advantages"])
