"""Which round is promoted, and every change of it, as a log's entries tell."""

from pydantic import BaseModel, ConfigDict

from .entries import Evaluation
from .results import Record, Results


class Promoted(Record):
    """A round that is promoted, or will be again if a later one is superseded."""

    number: int
    lasting: bool
    """Whether a pin or a confirmation promoted it, which no rerun of its evaluation undoes."""


class Begun(Record):
    """An attempt at confirming a round."""

    round: int
    after: int
    """The newest round that was trained by then."""


class Promotion(Record):
    """A change of the promoted round. Without a round, none is left."""

    time: str
    round: int | None
    reason: str
    mean: float | None
    held_out_mean: float | None


class Promotions(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    line: list[Promoted] = []
    """In the order of their promotion."""
    changes: list[Promotion] = []

    @property
    def current(self) -> int | None:
        return self.line[-1].number if self.line else None

    def before(self, round: int) -> int | None:
        """What a round has to beat: the promoted one, unless its own evaluation promoted it."""
        return next((x.number for x in reversed(self.line) if x.lasting or x.number < round), None)

    def decide(self, entry: Evaluation) -> None:
        """Take in the newest round's evaluation, in place of any that it had before."""
        self.line = [each for each in self.line if each.lasting or each.number < entry.round]
        if entry.promoted:
            self.line.append(Promoted(number=entry.round, lasting=False))

    def promote(self, round: int) -> None:
        self.line.append(Promoted(number=round, lasting=True))

    def withdraw(self, round: int) -> None:
        """The round's checkpoint is superseded, so it can no longer be served."""
        self.line = [each for each in self.line if each.number != round]

    def close(self, round: int) -> None:
        """Nothing up to this round can be withdrawn any more, so its forerunners can go."""
        closed = [place for place, each in enumerate(self.line) if each.number <= round]
        self.line = self.line[max(closed, default=0) :]

    def record_change(self, time: str, reason: str, score: Results | None) -> None:
        """`score` is that of the round that is promoted now."""
        change = Promotion(
            time=time,
            round=self.current,
            reason=reason,
            mean=score and score.scores.mean,
            held_out_mean=score and score.held_out and score.held_out.mean,
        )
        self.changes.append(change)
