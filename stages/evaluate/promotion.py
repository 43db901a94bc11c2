"""Whether a round becomes the promoted one, and why."""

from ..store.entries import Scores


def judge(candidate: Scores, champion: Scores | None) -> tuple[bool, str]:
    """Both have played the same seeds. A tie goes to the newer, which has trained for longer."""
    if champion is None:
        return True, "it is the first to be scored"
    promoted = candidate.mean >= champion.mean
    return promoted, (
        f"its mean of {candidate.mean:.6g} is {'not ' if promoted else ''}below "
        f"round {champion.round}'s {champion.mean:.6g}"
    )
