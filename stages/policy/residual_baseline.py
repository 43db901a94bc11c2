"""Making sure that a residual policy is served on the baseline that it was judged with."""

import importlib.util
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import ControllerError, InputError
from ..source_files import file_hash
from ..spaces.definitions import Spaces
from ..store.entries import BaselineSample, Code
from .batch_actions import action_scale
from .controller import Controller, Maker

_CLOSE = 1e-3  # of an action's range


def require_same_actions(
    make: Maker, spaces: Spaces, samples: Sequence[BaselineSample], url: str
) -> None:
    """It gets the observations of a few stored steps. A step in which it fails shows nothing."""
    tolerance = _CLOSE * action_scale(spaces.action).width
    noise = np.random.get_state()
    try:
        for sample in samples:
            controller = Controller(make, "the baseline", spaces)
            with suppress(ControllerError):
                for step, (obs, then) in enumerate(zip(sample.obs, sample.actions, strict=True)):
                    np.random.seed(step)  # as when the sample was taken
                    now = controller(np.array(obs, spaces.observation.flat_dtype))
                    judged = controller.clipped(np.array(then))
                    if (np.abs(now - judged) > tolerance).any():
                        raise InputError(
                            "this is not the baseline that the policy was judged with: in step "
                            f"{step + 1} of a stored episode it gives {now}, where that gave "
                            f"{judged}. Restore it, or judge the policy on this one: tqcflow "
                            f"certify {url}"
                        )
    finally:
        np.random.set_state(noise)


def warn_if_edited(reference: str, code: Code, url: str) -> None:
    """A few steps do not try every branch of it."""
    module = reference.partition(":")[0]
    then = code.parts.get(module, "")
    with suppress(ImportError, ValueError, OSError):
        spec = importlib.util.find_spec(module)
        is_a_hash = len(then) == 16 and then.isalnum()  # an installed package has a version
        if spec and spec.origin and is_a_hash and file_hash(Path(spec.origin))[:16] != then:
            warnings.warn(
                f"{module} has been edited since the policy was judged with {reference}. To judge "
                f"it again: tqcflow certify {url}",
                stacklevel=4,
            )
