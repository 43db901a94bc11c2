"""Which round is promoted, how it last played, and every change of it, as a log's entries tell."""

from pydantic import BaseModel, ConfigDict

from .entries import Evaluation, Pin, Record, Results, Review


class Judgement(Results):
    """How a round played, and what it played under."""

    time: str
    config: str
    simulator: str | None
    """The hash of the simulator that was collecting at the time."""

    @classmethod
    def of(cls, results: Results, entry: Evaluation | Review, simulator: str | None) -> "Judgement":
        return cls(**results.results(), time=entry.time, config=entry.config, simulator=simulator)


class Champion(BaseModel):
    """A round that is promoted, or will be again if a later one is superseded."""

    number: int
    judgement: Judgement | None
    by_hand: bool = False


class Promotion(Record):
    """A change of the promoted round. Without a round, none is left."""

    time: str
    round: int | None
    reason: str
    mean: float | None
    held_out_mean: float | None


class Champions(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    line: list[Champion] = []
    """In the order of their promotion."""
    promotions: list[Promotion] = []
    review_parts: dict[int, Review] = {}

    @property
    def current(self) -> Champion | None:
        return self.line[-1] if self.line else None

    def before(self, round: int) -> Champion | None:
        """What a round has to beat: the promoted one, unless its own evaluation promoted it."""
        return next((c for c in reversed(self.line) if c.by_hand or c.number < round), None)

    def decide(self, entry: Evaluation, simulator: str | None) -> None:
        """Take in the newest round's evaluation, in place of any that it had before."""
        was, judgement = self.current, Judgement.of(entry, entry, simulator)
        self.line = [each for each in self.line if each.by_hand or each.number < entry.round]
        if rival := self.current:
            if rival.number == entry.round:
                rival.judgement = judgement
            elif entry.rescored:
                again = entry.rescored_results()
                rival.judgement = again and Judgement.of(again, entry, simulator)
        if entry.promoted:
            self.line.append(Champion(number=entry.round, judgement=judgement))
        withdrawn = f"round {entry.round} was judged again, and {entry.reason}"
        self._note_change(was, entry.time, entry.reason if entry.promoted else withdrawn)

    def review(self, entry: Review, simulator: str | None) -> None:
        if entry.shard is not None:
            kept = {n: part for n, part in self.review_parts.items() if alike(part, entry)}
            self.review_parts = kept | {entry.shard: entry}
        elif self.current:
            self.current.judgement, self.review_parts = Judgement.of(entry, entry, simulator), {}

    def pin(self, entry: Pin, round: int, judgement: Judgement | None) -> None:
        if self.current and self.current.number == round:
            judgement = self.current.judgement
        self.line.append(Champion(number=round, judgement=judgement, by_hand=True))
        self._note_change(None, entry.time, entry.reason)

    def withdraw(self, round: int, time: str) -> None:
        """The round's checkpoint is superseded, so it can no longer be served."""
        was, self.line = self.current, [each for each in self.line if each.number != round]
        self._note_change(was, time, f"a rerun superseded round {round}")

    def close(self, round: int) -> None:
        """Nothing up to this round can be withdrawn any more, so its forerunners can go."""
        closed = [place for place, each in enumerate(self.line) if each.number <= round]
        self.line = self.line[max(closed, default=0) :]

    def _note_change(self, was: Champion | None, time: str, reason: str) -> None:
        now = self.current
        if (was and was.number) == (now and now.number):
            return
        played = now and now.judgement
        change = Promotion(
            time=time,
            round=now and now.number,
            reason=reason,
            mean=played and played.scores.mean,
            held_out_mean=played and played.held_out and played.held_out.mean,
        )
        self.promotions.append(change)
        self.review_parts = {}


def alike(first: Review, second: Review) -> bool:
    """Whether two shards' episodes belong to one review."""
    return (first.config, first.inputs) == (second.config, second.inputs)
