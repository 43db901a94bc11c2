"""Finding out, before a capture, that a term of the user's cannot be part of a CUDA graph.

A graph replays tensor operations without Python, and torch cannot recover from a failed capture.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..terms import Term
from ..terms.boltzmann import Boltzmann
from ..terms.cloning import Cloning

# Each sends a value to the host or from it, or has a result whose shape depends on values.
_NEED_THE_HOST = {
    *("_local_scalar_dense", "is_nonzero", "equal", "lift_fresh"),
    *("nonzero", "masked_select", "_unique2", "unique_dim", "bincount", "repeat_interleave"),
}


def find_obstacle(step: Callable[[], None], terms: Sequence[Term]) -> str | None:
    """It makes two updates. A term may set itself up in the first."""
    users = [term for term in terms if not isinstance(term, Boltzmann | Cloning)]
    if not users:
        return None
    step()
    before = [_python_state(term) for term in users]
    with _Watching() as watched:
        step()
    if watched.found:
        return f"one of train.terms needs the host, for {watched.found}"
    for term, then in zip(users, before, strict=True):
        if _python_state(term) != then:
            return f"the term {type(term).__name__} keeps state in Python"
    return None


def _python_state(term: Term) -> str:
    """A tensor that changes in place is captured, and one that is replaced is not."""
    return repr({k: id(x) if isinstance(x, torch.Tensor) else x for k, x in vars(term).items()})


class _Watching(TorchDispatchMode):
    found = ""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        indices = args[1] if name in ("index", "index_put_") else ()
        by_mask = any(getattr(index, "dtype", None) == torch.bool for index in indices)
        result = func(*args, **kwargs or {})
        moved = name == "_to_copy" and result.device != args[0].device
        if name in _NEED_THE_HOST or by_mask or moved:
            self.found = name
        return result
