"""The kinds of value that settings have, each with what a user is told about a wrong one."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, TypeGuard

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PlainSerializer,
    WrapValidator,
)

from .durations import parse_duration

POLICY_ID = r"[A-Za-z0-9_-]{1,64}"
MAX_EPISODE_STEPS = 10_000_000


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number, not true or false")
    return value


def _shaped(pattern: str, wanted: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            raise ValueError(f"it should be {wanted}")
        return value

    return BeforeValidator(check)


def _steps_rise(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    if not points or any(a[0] >= b[0] for a, b in pairwise(points)):
        raise ValueError("a schedule should be a list of [step, value], with rising steps")
    return points


def _low_first(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("a range should be [low, high]")
    return ends


def _keep_whole(given: Any, validate: Callable[[Any], tuple[float, float]]) -> tuple[float, float]:
    """[0, 2] may draw whole numbers, and [0.0, 2.0] never does."""
    low, high = validate(given)
    return (int(low), int(high)) if all(type(end) is int for end in given) else (low, high)


NUMBER = BeforeValidator(_not_a_flag)
Whole = Annotated[int, Field(ge=0, lt=2**63), NUMBER]
Count = Annotated[int, Field(ge=1, lt=2**63), NUMBER]
EpisodeLength = Annotated[int, Field(ge=1, le=MAX_EPISODE_STEPS), NUMBER]
Fleet = Annotated[int, Field(ge=1, le=10_000), NUMBER]
Real = Annotated[float, Field(allow_inf_nan=False), NUMBER]
Interval = Annotated[
    tuple[Real, Real], AfterValidator(_low_first), WrapValidator(_keep_whole), PlainSerializer(list)
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), NUMBER]
Rate = Annotated[float, Field(gt=0, le=1), NUMBER]
Share = Annotated[float, Field(ge=0, le=1), NUMBER]
RateSchedule = Annotated[list[tuple[Whole, Share]], AfterValidator(_steps_rise)]
Blocks = Annotated[int, Field(ge=0, le=16), NUMBER]
Widths = Annotated[
    list[Annotated[int, Field(ge=1, le=8192), NUMBER]], Field(min_length=1, max_length=16)
]
Copies = Annotated[
    int, Field(ge=0, le=64), BeforeValidator(lambda x: 4 * x if isinstance(x, bool) else x)
]
Seconds = Annotated[
    Positive, BeforeValidator(lambda x: parse_duration(x) if isinstance(x, str) else x)
]

Text = Annotated[str, BeforeValidator(lambda x: str(x) if type(x) is int else x)]
Reference = Annotated[str, _shaped(r"[\w.]+:[\w.]+", "module:name")]
Encoder = Annotated[str, _shaped(r"auto|flat|[\w.]+:[\w.]+", "auto, flat or module:Class")]
PolicyId = Annotated[str, _shaped(POLICY_ID, "made of letters, digits, _ and -")]
Device = Annotated[str, _shaped(r"auto|cpu|cuda(:\d+)?", "auto, cpu, cuda or cuda:N")]
Mount = Annotated[str, _shaped(r"[^:]+:/[^:]*(:[\w,]+)?", "SOURCE:/TARGET or SOURCE:/TARGET:ro")]
Variable = Annotated[str, _shaped(r"[A-Za-z_]\w*", "a variable's name, without its value")]
Size = Annotated[str, _shaped(r"\d+(\.\d+)? ?[kKmMgG]i?[bB]?", "a size such as 512m or 4g")]
Arguments = Annotated[dict[str, JsonValue], BeforeValidator(lambda x: {} if x is None else x)]
Metric = Annotated[
    str,
    _shaped(
        r"mean|iqm|worst_tenth|success_rate|min|max|std|length|action_change|saturation"
        r"|(info|obs)_.+",
        "mean, iqm, worst_tenth, success_rate, min, max, std, length, action_change, saturation, "
        "info_KEY or obs_NAME",
    ),
]


ACTION_METRICS = ("action_change", "saturation")


def is_step_metric(name: str) -> bool:
    """Whether each step has a value of it."""
    return name in ACTION_METRICS or is_signal(name)


def is_signal(name: str) -> bool:
    """Whether the simulator gives it, in its info or its observation."""
    return name.startswith(("info_", "obs_"))


def size_in_bytes(size: str) -> int:
    """The bytes that a `Size` stands for. Its units are powers of 1024, as in Docker."""
    text = re.sub(r"[ ib]", "", size.lower())
    return int(float(text[:-1]) * 1024 ** " kmg".index(text[-1]))


def is_schedule(value: Any) -> TypeGuard[list[tuple[int, float]]]:
    """Whether it is a list of [step, value]."""
    points = value if isinstance(value, list) else []
    pairs = (
        isinstance(x, list) and len(x) == 2 and {*map(type, x)} <= {int, float} for x in points
    )
    return bool(points) and all(pairs)


def value_at(setting: float | list[tuple[int, float]], step: int) -> float:
    """A number, or a schedule's value: straight lines between its points, and level beyond them."""
    if not isinstance(setting, list):
        return setting
    for (start, first), (end, last) in pairwise(setting):
        if step < end:
            return first + (last - first) * max(step - start, 0) / (end - start)
    return setting[-1][1]
