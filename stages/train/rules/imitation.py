"""How closely a run that began by cloning still follows the replay's actions."""

from collections.abc import Iterator

from ...plan.surveyed import Choice
from .facts import Facts


def decide(facts: Facts) -> Iterator[Choice]:
    if "cloning_error" in facts.learner:
        yield Choice("imitation", facts.imitation, "it fades as the simulator's own rows arrive")
        recent = min(facts.later_steps, facts.rows.count)
        yield Choice("recent_rows", recent, "the first round's rows would drown out the later ones")
