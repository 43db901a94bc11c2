"""The discount and what suits it, the history, and the rows that still describe the simulator."""

from collections.abc import Iterator

from ...plan.surveyed import Choice, survey_choices
from .facts import Facts


def decide(facts: Facts) -> Iterator[Choice]:
    yield from survey_choices(facts.config, facts.survey)
    if facts.faded:
        yield Choice("fresh_rows", facts.rows.count, "older rows are of an earlier simulator")
