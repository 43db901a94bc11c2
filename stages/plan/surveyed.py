"""The settings that follow from the survey alone, and so are known before a replay is loaded."""

from typing import Any, NamedTuple

from ..config.model import USUAL_DISCOUNT, Config
from ..store.plan import Survey

_SHORTEST, _LONGEST = 5.0, 500.0  # horizons, in steps
_CYCLES = 2  # in a horizon, so that what pays half a cycle later keeps three quarters of its worth
_HOLDS_IN_A_HORIZON = 20
_LONGEST_HOLD, _MOST_RETURN_STEPS = 4, 3  # longer ones learnt worse on plants that answer at once
_HOLDS_IN_A_RISE, _LONGEST_IF_SLOW = 2, 16


class Choice(NamedTuple):
    """A value for a config key, such as `train.gamma`, or for a field of the plan."""

    name: str
    value: Any
    reason: str


def surveyed(config: Config, survey: Survey) -> Config:
    """With what each `auto` of these settings stands for."""
    return config.with_settings({each.name: each.value for each in survey_choices(config, survey)})


def survey_choices(config: Config, survey: Survey) -> list[Choice]:
    train = config.train
    hold, why = 1, "no long horizon was measured"
    if survey.horizon:
        horizon = min(max(survey.horizon, _SHORTEST), _LONGEST)
        hold = min(max(round(horizon / _HOLDS_IN_A_HORIZON), 1), _LONGEST_HOLD)
        why = f"it suits a horizon of {horizon:.0f} steps"
        discount = round(1 - 1 / horizon, 4), f"an action matters for {survey.horizon:.0f} steps"
        # A baseline seldom plans ahead for a tariff or a load, so pushing it cannot show the need.
        if survey.exogenous and horizon < (cycles := min(_CYCLES * survey.cycle, _LONGEST)):
            discount = round(1 - 1 / cycles, 4), f"the reward has a cycle of {survey.cycle} steps"

    elif survey.time_limit:  # arXiv 2502.15280
        gamma = min(max(1 - 5 / survey.time_limit, 0.95), USUAL_DISCOUNT)
        discount = gamma, f"episodes are cut off after {survey.time_limit:,} steps"
    else:
        discount = USUAL_DISCOUNT, "the usual one"
    steps = min(hold, _MOST_RETURN_STEPS)
    # One step of a slow plant changes too little for the critics to tell actions apart.
    if (slow := min(survey.rise // _HOLDS_IN_A_RISE, _LONGEST_IF_SLOW)) > _LONGEST_HOLD:
        hold = slow
        steps = slow
        why = f"an action takes {survey.rise} steps to act"
    why_steps = why
    if survey.large and steps < _MOST_RETURN_STEPS:  # wide critics learn Humanoid sooner with them
        steps, why_steps = _MOST_RETURN_STEPS, "the task is large"
    if config.policy.recurrent:
        steps = min(steps, config.policy.max_seq_len)

    past = "the past helps to predict" if survey.history else "the past was not found to matter"
    return [
        unless_set("train.gamma", train.gamma, *discount),
        unless_set("train.n_step", train.n_step, steps, why_steps),
        unless_set("rollout.noise_repeat", config.rollout.noise_repeat, hold, why),
        unless_set("policy.history", config.policy.history, survey.history, past),
    ]


def unless_set(key: str, given: Any, value: Any, reason: str) -> Choice:
    return Choice(key, value, reason) if given == "auto" else Choice(key, given, "it is set")
