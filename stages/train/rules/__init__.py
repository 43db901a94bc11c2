"""A round's plan, as a pure function of what is known. Each rule is one file.

A rule reads the `Facts`, and never another rule's choices, so their order does not matter.
"""

from ...store.plan import Plan
from . import (
    entropy,
    exogenous,
    horizon,
    imitation,
    multipliers,
    pessimism,
    residual,
    searching,
    shaping,
    starts,
)
from .facts import Facts

RULES = [
    horizon.decide,
    exogenous.decide,
    shaping.decide,
    pessimism.decide,
    entropy.decide,
    multipliers.decide,
    residual.decide,
    starts.decide,
    searching.decide,
    imitation.decide,
]


def make_plan(facts: Facts) -> Plan:
    choices = sorted((each for rule in RULES for each in rule(facts)), key=lambda each: each.name)
    values = {each.name: each.value for each in choices}
    assert len(values) == len(choices), "two rules decide the same thing"
    return Plan(
        settings={name: value for name, value in values.items() if "." in name},
        reasons={each.name: each.reason for each in choices},
        **{name: value for name, value in values.items() if "." not in name},
    )
