import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from runs import rows, tiny, train

from tqcflow.stages import load_policy, register_lambda_action_connector
from tqcflow.stages.policy.builtin_connectors import (
    ClipActionsConnector,
    ConvertToNumpyConnector,
    standard_pipeline,
)
from tqcflow.stages.policy.connectors import ActionPipeline, ActionRecord
from tqcflow.stages.spaces.definitions import Box, Discrete

CAR = Box.between(np.float32([0, -np.pi / 4]), np.float32([5, np.pi / 4]), np.float32)


def standard(space):
    return ActionPipeline.restore(standard_pipeline(space))


def through(connector, actions):
    return connector(ActionRecord(0, "agent", (actions, None, {}))).output[0]


def test_the_middle_output_is_the_middle_of_the_box():
    action = through(standard(CAR), np.zeros(2))
    assert (action.tolist(), action.dtype) == ([2.5, 0], np.float32)
    assert not action.flags.writeable


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_extremes_stay_inside_the_box_in_its_dtype(dtype):
    low, high = np.sort(np.random.default_rng(0).normal(size=(2, 10, 10)).astype(dtype), axis=0)
    pipeline = standard(Box.between(low, high, dtype))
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
    saved = json.loads(json.dumps(standard(CAR).saved()))
    assert through(ActionPipeline.restore(saved), np.array([1.0, 0])).tolist() == [5, 0]


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="Gearbox"):
        ActionPipeline.restore([{"name": "Gearbox", "parameters": {}}])


def test_indices_count_from_the_spaces_start():
    assert through(standard(Discrete(n=(3,), start=(-1,))), np.int64(0)) == -1
    space = Discrete(shape=(2,), n=(2, 11), start=(0, 25))
    assert through(standard(space), np.array([1, 10])).tolist() == [1, 35]


def test_lambda_connectors_are_named_classes_that_a_pipeline_can_arrange():
    double = register_lambda_action_connector("Double", lambda a, s, f: (2 * a, s, f))
    plus = register_lambda_action_connector("Plus", lambda a, s, f: (a + 1, s, f))
    assert double.__name__ == "Double"
    pipeline = ActionPipeline([double()])
    for change, result in [
        (lambda: pipeline.append(plus()), 3),
        (lambda: pipeline.prepend(plus()), 5),
        (lambda: pipeline.insert_before("Double", plus()), 7),
        (lambda: pipeline.insert_after("Double", double()), 13),
        (lambda: pipeline.remove("Double"), 7),
    ]:
        change()
        assert (
            through(pipeline, 1) == through(ActionPipeline.restore(pipeline.saved()), 1) == result
        )
    with pytest.raises(ValueError, match="has no Triple"):
        pipeline.remove("Triple")
    with pytest.raises(ValueError, match="Double is already registered"):
        register_lambda_action_connector("Double", lambda *output: output)


def test_a_lambda_must_return_the_triple():
    careless = register_lambda_action_connector(
        "Careless", lambda actions, states, fetches: actions
    )
    with pytest.raises(ValueError, match=r"Careless must return \(actions, states, fetches\)"):
        through(careless(), np.zeros(3))


def test_a_users_connector_acts_everywhere_and_is_found_by_import_or_entry_point(run):
    Path("gearing.py").write_text(
        "from tqcflow.stages import ActionConnector\n"
        "class Offset(ActionConnector):\n"
        "    def __init__(self, by): self.by = by\n"
        "    def transform(self, actions, states, fetches): return actions * 0 + self.by, states, fetches"
    )
    config = tiny("Nested").policies(connectors=[{"name": "Offset", "parameters": {"by": 7}}])
    with pytest.raises(ValueError, match=r"no action connector named Offset.*`imports`"):
        config.build(run)
    result = train(config.general(imports=["gearing"]), run)[0]
    assert set(rows(run)["actions"].ravel()) == {1}  # 7, clipped
    assert result["evaluation"]["mean"] == 4
    with pytest.raises(ValueError, match="Import gearing"):
        load_policy(run)

    Path("gearing-1.dist-info").mkdir()
    Path("gearing-1.dist-info/METADATA").write_text("Name: gearing\nVersion: 1")
    Path("gearing-1.dist-info/entry_points.txt").write_text(
        "[tqcflow.connectors]\nOffset = gearing:Offset"
    )
    script = (
        "from tqcflow.stages import load_policy; from simulators import Nested\n"
        "print(load_policy('run').act(Nested().reset()[0]).sum())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ) == b"4.0\n"
