"""A CUDA graph on a CPU: a capture records tensor operations, and a replay repeats them without Python."""

from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tqcflow.stages.learner.backends import graph


class Recording(TorchDispatchMode):
    made = 0

    def __init__(self):
        super().__init__()
        Recording.made += 1
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        assert name not in ("_local_scalar_dense", "nonzero", "lift_fresh"), (
            f"{name} needs the host"
        )
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}))
        result = operation(*args, **kwargs or {})
        only_a_view = (
            operation.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operation.tags
        )
        if operation.namespace == "aten" and not only_a_view:
            results = [] if operation._schema.is_mutable else tree_leaves(result)
            self.calls.append((operation, given, [x if x is None else x.detach() for x in results]))
        return result

    @torch.no_grad()
    def replay(self):
        """Each result goes into the memory that it had at the capture."""
        for operation, (args, kwargs), places in self.calls:
            for place, result in zip(places, tree_leaves(operation(*args, **kwargs)), strict=False):
                if place is not None:
                    place.copy_(result)


def capture_on_the_cpu(monkeypatch):
    stream = SimpleNamespace(wait_stream=lambda other: None)
    stand_ins = {
        "device": nullcontext,
        "stream": nullcontext,
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "CUDAGraph": Recording,
        "graph": lambda recording, **options: recording,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(graph, "captures_on", lambda device: True)
    monkeypatch.setattr(Recording, "made", 0)
