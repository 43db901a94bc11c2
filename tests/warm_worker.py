"""What the fork server does once, so that no worker has to. It imports no simulator of the tests."""

from pathlib import Path

import gymnasium.envs.classic_control  # noqa: F401
import numpy.ma
import pyarrow.compute
import pyarrow.parquet

import tqcflow.stages.envs.adapters.make
import tqcflow.stages.evaluate.stage
import tqcflow.stages.rollout.stage  # noqa: F401
from tqcflow.stages.envs.identity.code import _version
from tqcflow.stages.source_files import file_hash
from tqcflow.stages.spaces.definitions import Dict, Spaces, Tuple

for path in Path(__file__).parent.glob("*.py"):
    file_hash(path)
for package in "gymnasium", "numpy":
    _version(package)
for model in Dict, Tuple, Spaces:
    model.model_rebuild()
pyarrow.array(numpy.zeros(1))
