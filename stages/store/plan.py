"""What a round was trained with, and what was measured of the task to decide that."""

from typing import Literal

from pydantic import AliasChoices, Field, JsonValue

from .results import Record


class Potential(Record):
    """The worth of what is stored, in standardised observations. `plan/shaping.py` explains it."""

    moved: list[int]
    unmoved: list[int]
    means: list[float]
    deviations: list[float]
    coefficients: list[float]


class Survey(Record):
    """What the first round that collects finds out about the task."""

    round: int
    time_limit: int | None = None
    """The length of its longest episode that was truncated."""
    large: bool = False
    """Whether it has so many inputs that it gets wider critics."""
    horizon: float | None = None

    """The steps over which an action matters, if that could be measured."""
    rise: int = 0
    """The steps until an action has had most of its effect."""
    cycle: int = 0
    """The period of the reward, if a signal that no action moves repeats with it."""
    history: int = 0
    """How many past steps help to predict the next observation or reward."""
    exogenous: list[int] = []
    """Observed numbers that no action moves, if they explain much of the reward."""
    potential: Potential | None = None
    """If much of the reward is the price of what an action stores."""


class Multiplier(Record):
    """The Lagrange multiplier of one end of a limit."""

    metric: str = Field(validation_alias=AliasChoices("metric", "figure"))  # as format 3 has it

    of: str
    end: Literal["min", "max"]
    value: float = Field(validation_alias=AliasChoices("value", "price"))
    """Reward for each unit of cost."""
    level: float | None = None
    """The end itself, or the baseline's metric in the last trial."""
    margin: float | None = None
    """For a limit on single episodes, how far inside it the cost begins."""
    measured: float | None = None
    """The metric in the round's trial, in the condition where it was worst."""
    worst: float | None = None
    """That, or what is remembered of an earlier trial that was worse."""


class Polynomial(Record):
    """Of degree 1 or 2, in some observed numbers, each of which is standardised first."""

    columns: list[int]
    means: list[float]
    deviations: list[float]
    coefficients: list[float]


class Plan(Record):
    """Of one policy in one round. Each field has one rule in `train/rules/` that decides it."""

    settings: dict[str, JsonValue] = {}
    """By config key, the value that ran."""
    multipliers: list[Multiplier] = []
    residual_cost: float = 0.0
    """What a step is charged for the largest residual. It falls with the square."""
    exogenous_reward: Polynomial | None = None
    """The part of the reward that no action changes. It is taken out."""
    potential: Potential | None = None
    """The rewards are shaped with it."""
    imitation: float = 0.0
    """Behaviour cloning's share of the actor's loss."""
    recent_rows: int = 0
    """So many of the newest rows get up to half of the draws."""
    fresh_rows: int | None = None
    """Only so many of the newest rows are drawn, since the simulator has changed."""
    searching: bool = False
    """The reward is not found yet, so the next round may act at random."""
    seeds: list[int] = []
    """Of near misses, which the next round plays again."""
    scenarios: dict[str, float] = {}
    """The chance that the next round collects in each."""
    reasons: dict[str, str] = {}
    """By key or field, in a few words."""
