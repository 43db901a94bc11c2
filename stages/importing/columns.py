"""Which of a table's columns hold what."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..errors import InputError

# Ours, and the other names that each commonly has.
NAMES = {
    "obs": ("observation", "observations"),
    "new_obs": ("next_obs", "next_observation", "next_observations"),
    "actions": ("action",),
    "rewards": ("reward",),
    "terminateds": ("terminated", "terminations", "terminal", "terminals"),
    "truncateds": ("truncated", "truncations", "timeout", "timeouts"),
    "eps_id": ("episode_id", "episode"),
    "t": ("step",),
    "agent_id": (),
    "policy_id": (),
    "action_mask": (),
    "new_action_mask": (),
}
REQUIRED = ("obs", "actions", "rewards")
VECTORS = ("obs", "new_obs", "actions", "action_mask", "new_action_mask")
LABELS = ("eps_id", "agent_id", "policy_id")

Given = Mapping[str, Sequence[str]]


def parse_columns(assignments: Iterable[str]) -> dict[str, list[str]]:
    """From OURS=THEIRS,THEIRS…. With nothing after the sign, the table has no such column."""
    given: dict[str, list[str]] = {}
    for assignment in assignments:
        ours, equals, theirs = assignment.partition("=")
        if not equals or plain(ours) not in NAMES:
            raise InputError(
                f"--column {assignment}: write OURS=THEIRS, with one of ours: {', '.join(NAMES)}."
            )
        names = given.setdefault(plain(ours), [])
        names += [name for name in theirs.split(",") if name.strip()]
        if len(names) > 1 and plain(ours) not in VECTORS:
            raise InputError(f"--column {assignment}: {plain(ours)} is a single column.")
    return given


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def is_header(cells: Sequence[str], given: Given) -> bool:
    """Whether a row names two or more of the columns that we read."""
    names = [plain(cell) for cell in cells]
    mapped = {plain(name) for theirs in given.values() for name in theirs}
    return len(mapped & set(names)) + sum(bool(_candidates(names, ours)) for ours in NAMES) > 1


def find_columns(header: Sequence[str], given: Given) -> dict[str, list[int]]:
    """The positions of each of our columns that the table has. A ValueError says what is wrong."""
    names, found = [plain(name) for name in header], {}
    listed = f"Its columns are {', '.join(filter(None, header))[:500]}"
    taken = {plain(name) for theirs in given.values() for name in theirs}
    free = ["" if name in taken else name for name in names]
    for ours in NAMES:
        choices = [[*map(plain, given[ours])]] if ours in given else _candidates(free, ours)
        if len(choices) > 1:
            raise ValueError(
                f"both {choices[0][0]} and {choices[1][0]} could be {ours}. Choose with "
                f"--column {ours}=…"
            )
        for name in choices[0] if choices else ():
            if names.count(name) != 1:
                raise ValueError(
                    f"it has {names.count(name) or 'no'} columns named {name}. {listed}"
                )
            found.setdefault(ours, []).append(names.index(name))
        if ours in REQUIRED and ours not in found:
            raise ValueError(f"it has no column for {ours}. {listed}. Name it: --column {ours}=…")
    unexplained = {"done", "dones"} & set(free)
    if unexplained and "terminateds" not in found.keys() | given.keys():
        done = unexplained.pop()
        raise ValueError(
            f"column {done} may mean that the task ended, or only that time ran out, and the two "
            f"are learnt differently. Say which: --column terminateds={done} or truncateds={done}"
        )
    if not {"terminateds", "truncateds", "eps_id", "t", "new_obs"} & (found.keys() | given.keys()):
        raise ValueError(
            f"nothing in it says where an episode ends. {listed}. Name such a column, as in "
            "--column eps_id=…, or pass --column terminateds= if it is all one episode"
        )
    return found


def _candidates(names: Sequence[str], ours: str) -> list[list[str]]:
    """Each way to read one of our columns: a single one, or those numbered like obs_0, obs_1."""
    found = []
    for stem in ours, *NAMES[ours]:
        pattern = re.compile(rf"{stem}[_.\[]?(\d+)\]?")
        numbered = sorted((int(m[1]), m[0]) for m in map(pattern.fullmatch, names) if m)
        if stem in names:
            found.append([stem])
        if numbered and ours in VECTORS:
            found.append([name for _, name in numbered])
    return found
