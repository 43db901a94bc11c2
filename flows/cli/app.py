"""The application that the commands belong to, and the kinds of argument that they share."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Annotated, Any, Literal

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


@Parameter(name="*")
@dataclass(frozen=True)
class LogFlags:
    """How to read a plant's log.

    Args:
        column: OURS=THEIRS, such as obs=level,wanted or rewards=profit. May be repeated.
        time: The column of times, unless it is named like one. A gap in them ends an episode.
        time_format: Their format, such as "%d/%m/%Y %H:%M", if the dates do not tell.
        actions: Whether they are in the simulator's units (the default), or in [-1, 1].
        decimal_comma: The CSV writes 0,5 for 0.5.
        encoding: The CSV's encoding.
    """

    column: Annotated[Sequence[str], Parameter(json_list=False, show_default=False)] = ()
    time: str | None = None
    time_format: str | None = None
    actions: Literal["env", "normalized"] | None = None
    decimal_comma: bool = False
    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8"


NO_FLAGS = LogFlags()


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))
