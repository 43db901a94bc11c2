"""A round's plan as plain JSON, and in words."""

from collections.abc import Iterator
from typing import Any

from ..config.resolve import resolve
from ..errors import InputError
from ..plan.surveyed import survey_choices
from ..store.plan import Plan
from ..store.rounds import Round
from ..store.state import State


def summarize_plans(state: State, this_round: Round) -> dict[str, dict[str, Any]]:
    """By policy. A setting goes by the last part of its key."""
    summaries = {}
    for name in this_round.train.metrics if this_round.train else ():
        plan = _plan(state, this_round, name)
        summary = {_short(key): value for key, value in plan.settings.items()}
        summary |= plan.model_dump(exclude={"settings"})
        summaries[name] = summary | {"reasons": {_short(k): x for k, x in plan.reasons.items()}}
    return summaries


def describe_newest_plan(state: State) -> list[str]:
    """A line for each choice, with its reason."""
    this_round = state.round(state.last_trained)
    names = [*this_round.train.metrics] if this_round and this_round.train else []
    lines = []
    for name in names:
        assert this_round
        whose = f"{name}: " if len(names) > 1 else ""
        lines += [whose + line for line in _lines(_plan(state, this_round, name))]
    return lines


def _lines(plan: Plan) -> Iterator[str]:
    for name, reason in sorted(plan.reasons.items(), key=lambda item: "." not in item[0]):
        value = plan.settings[name] if name in plan.settings else getattr(plan, name)
        if name == "multipliers":
            value = ", ".join(f"{x.metric} {x.end} {x.value:.4g}" for x in plan.multipliers)
        elif name == "scenarios":
            value = ", ".join(
                f"{scenario} {share:.0%}" for scenario, share in plan.scenarios.items()
            )
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            yield f"{name}: {reason}"
        else:
            yield f"{name} {value if isinstance(value, str) else f'{value:.6g}'}: {reason}"


def _plan(state: State, this_round: Round, name: str) -> Plan:
    """Formats before 4 stored none, but their configs tell a part of it."""
    assert this_round.train
    plan = this_round.train.plan_of(name)
    if plan.settings:
        return plan
    try:
        config = resolve([], state.configs[this_round.train.config])
    except InputError:
        return plan
    choices = survey_choices(config, state.survey_for(this_round.number))
    settings = {each.name: each.value for each in choices}
    return plan.model_copy(
        update={"settings": settings, "reasons": {x.name: x.reason for x in choices}}
    )


def _short(key: str) -> str:
    return key.rpartition(".")[2]
