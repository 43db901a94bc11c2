"""Making the objects of the user's that a config lists."""

from functools import partial
from inspect import isclass
from typing import Any

from ..errors import InputError
from ..user_code import describe, find
from .model import Plugin
from .secrets import expand


def make_plugin(plugin: Plugin, key: str) -> Any:
    """An instance of a class, or a function with its arguments bound. `key` is for messages."""
    found = find(plugin.id, key)
    kwargs = expand(plugin.kwargs)
    try:
        if isclass(found):
            return found(**kwargs)
        return partial(found, **kwargs) if callable(found) else found
    except Exception as error:
        raise InputError(f"{key}: {plugin.id} cannot be made: {describe(error)}") from error
