"""The application that the commands belong to, and the kinds of argument that they share."""

import json
import logging
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, Any

from cyclopts import App, Parameter, Token

from ..runners import RunnerName

app = App(
    name="tqcflow",
    help="Train control policies with TQC. Add --debug to any command for tracebacks.",
    version=lambda: metadata.version("tqcflow"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)
logger = logging.getLogger("tqcflow")

Assignments = Annotated[
    Sequence[str],
    Parameter(
        name="--set",
        json_list=False,
        show_default=False,
        help="KEY=VALUE, such as train.gamma=0.98, over the config. May be repeated.",
    ),
]


def _whole(kind: type, tokens: Sequence[Token]) -> int:
    """1e6 and 10_000 are whole numbers too. The default would round 2.5."""
    if (number := float(tokens[0].value)) % 1:
        raise ValueError("It should be a whole number.")
    return int(number)


Whole = Annotated[int, Parameter(converter=_whole)]
MaybeWhole = Annotated[int | None, Parameter(converter=_whole)]
Runner = Annotated[RunnerName, Parameter(help="Where the stages run.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))
