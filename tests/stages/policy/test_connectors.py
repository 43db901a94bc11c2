import json

import numpy as np
import pytest
import torch

from tqcflow.stages.policy.connectors import (
    ActionPipeline,
    ActionRecord,
    ClipActionsConnector,
    ConvertToNumpyConnector,
)
from tqcflow.stages.spaces import Box

CAR = Box.between(np.float32([0, -np.pi / 4]), np.float32([5, np.pi / 4]), np.float32)


def through(connector, actions):
    return connector(ActionRecord(0, "agent", (actions, None, {}))).output[0]


def test_the_middle_output_is_the_middle_of_the_box():
    action = through(ActionPipeline.standard(CAR), np.zeros(2))
    assert (action.tolist(), action.dtype) == ([2.5, 0], np.float32)
    assert not action.flags.writeable


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_extremes_stay_inside_the_box_in_its_dtype(dtype):
    low, high = np.sort(np.random.default_rng(0).normal(size=(2, 10, 10)).astype(dtype), axis=0)
    pipeline = ActionPipeline.standard(Box.between(low, high, dtype))
    for output, bound in (-1, low), (1, high):
        action = through(pipeline, np.full(100, output, np.float32))
        assert action.dtype == dtype
        assert ((low <= action) & (action <= high)).all()
        assert action == pytest.approx(bound)


def test_clipping():
    assert through(ClipActionsConnector(CAR), np.array([9, 0.5])).tolist() == [5, 0.5]


def test_nested_tensors_become_arrays_but_fetches_are_untouched():
    actions, fetches = {"arm": (torch.ones(1, requires_grad=True),)}, {"logp": torch.ones(1)}
    record = ConvertToNumpyConnector()(ActionRecord(3, "a", (actions, [torch.zeros(2)], fetches)))
    assert record[:2] == (3, "a")
    assert isinstance(record.output[0]["arm"][0], np.ndarray)
    assert isinstance(record.output[1][0], np.ndarray)
    assert record.output[2] is fetches


def test_a_pipeline_survives_json():
    saved = json.loads(json.dumps(ActionPipeline.standard(CAR).saved()))
    assert through(ActionPipeline.restore(saved), np.array([1.0, 0])).tolist() == [5, 0]


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="Gearbox"):
        ActionPipeline.restore([{"name": "Gearbox", "parameters": {}}])
