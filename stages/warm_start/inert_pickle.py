"""Reading a pickle as a description of its objects. It imports and calls nothing that it names."""

import io
import pickle
from typing import Any

import numpy as np


class Inert:
    """Stands for a class or function, and its instances for what calling that would give."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any) -> "Inert":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        return type(name, (Inert,), {"name": name})


def read_pickle(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


def array(value: Any) -> np.ndarray:
    """A pickled numpy array or scalar of numbers. Python's own numbers and lists pass through."""
    if not isinstance(value, Inert):
        return np.asarray(value)
    if value.name == "scalar":
        (kind, data), shape, fortran = value.arguments, (), False
    elif value.name == "_frombuffer":
        data, kind, shape, order = value.arguments[:4]
        fortran = order == "F"
    else:
        _, shape, kind, fortran, data = value.state
    # `frombuffer` refuses a type that holds objects.
    flat = np.frombuffer(bytes(data), np.dtype(kind.arguments[0]).newbyteorder(kind.state[1]))
    return flat.reshape(shape, order="F" if fortran else "C")
