"""Which of a table's columns hold what."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..errors import InputError
from . import clock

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
DONE = ("done", "dones")
_ENDINGS = {"terminateds", "truncateds", "eps_id", "t", "new_obs", "time"}
_LATER = r"(?:next|new|nxt)_?{0}|{0}_?(?:next|new|prime|'|′|\(?t\+1\)?|tp1)"

Given = Mapping[str, Sequence[str]]
"""For each of our columns, what followed the sign, split at its commas."""


def parse_columns(assignments: Iterable[str], more: Iterable[str] = ()) -> dict[str, list[str]]:
    """From OURS=THEIRS,THEIRS…. With nothing after the sign, the table has no such column."""
    given: dict[str, list[str]] = {}
    known = {plain(name): name for name in (*NAMES, *more)}
    for assignment in assignments:
        ours, equals, theirs = assignment.partition("=")
        if not equals or plain(ours) not in (*known, "time"):
            listed = ", ".join(known.values())
            raise InputError(
                f"--column {assignment}: write OURS=THEIRS, with one of ours: {listed}."
            )
        pieces = (piece for piece in theirs.split(",") if piece.strip())
        given.setdefault(known.get(plain(ours), "time"), []).extend(pieces)
    return given


def plain(name: str) -> str:
    """Without the `#` that numpy puts before a header, and without quotes around it."""
    bare = re.sub(r'^"(.*)"$', r"\1", name.strip()).removeprefix("#")
    return re.sub(r"[\s_-]+", "_", bare.strip().casefold())


def is_header(cells: Sequence[str], given: Given) -> bool:
    """Whether a row names two or more of the columns that we read."""
    names = [plain(cell) for cell in cells]
    mapped = {name for theirs in given.values() for name in _named(theirs, names)}
    return len(mapped & set(names)) + sum(bool(_candidates(names, ours)) for ours in NAMES) > 1


def find_columns(
    header: Sequence[str], given: Given, optional: Sequence[str] = ()
) -> dict[str, list[int]]:
    """The positions of each of our columns that the table has. A ValueError says what is wrong."""
    names = [plain(name) for name in header]
    found = {}
    listed = f"Its columns are {', '.join(filter(None, header))[:500]}"
    chosen = {ours: [*_named(theirs, names)] for ours, theirs in given.items()}
    taken = {name for theirs in chosen.values() for name in theirs}
    free = ["" if name in taken else name for name in names]
    for ours in *NAMES, *({*given, *optional} - NAMES.keys()):
        choices = [chosen[ours]] if ours in given else _candidates(free, ours)
        if ours.startswith("info_") and not choices and names.count(plain(ours[5:])) == 1:
            choices = [[plain(ours[5:])]]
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
        if len(found.get(ours, ())) > 1 and ours not in VECTORS:
            raise ValueError(f"{ours} is a single column, not {', '.join(chosen[ours])}")
        spared = ours == "rewards" and (given.get(ours) == [] or ours in optional)
        if ours in REQUIRED and ours not in found and not spared:
            advice = ", or compute it: --reward module:function" if ours == "rewards" else ""
            raise ValueError(
                f"it has no column for {ours}. {listed}. Name it: --column {ours}=…{advice}"
            )
    used = {position for positions in found.values() for position in positions}
    unused = {name: place for place, name in enumerate(names) if place not in used}
    settled = found.keys() | given.keys()
    if "new_obs" not in settled:
        found |= _next_observation([names[place] for place in found["obs"]], unused)
    if "terminateds" not in settled:
        found |= _done(unused, "truncateds" in found)
    if not {"time", "new_obs", "t"} & (found.keys() | given.keys() & {"time"}):
        found |= _clock(unused)
    # Rows are learnt from only if it is certain that they follow each other.
    if not optional and not _ENDINGS & (found.keys() | given.keys()):
        raise ValueError(
            f"nothing in it says where an episode ends. {listed}. Name such a column, as in "
            "--column eps_id=… or --time …, or pass --column terminateds= if it is all one episode"
        )
    return found


def _named(pieces: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """The columns that the pieces name. A header may have commas, or stand for numbered ones."""
    start = 0
    while start < len(pieces):
        ends = range(len(pieces), start, -1)
        end = next((n for n in ends if plain(",".join(pieces[start:n])) in names), start + 1)
        name = plain(",".join(pieces[start:end]))
        start = end
        yield from [name] if name in names else _numbered(names, name) or [name]


def _candidates(names: Sequence[str], ours: str) -> list[list[str]]:
    """Each way to read one of our columns: a single one, or those numbered like obs_0, obs_1."""
    found = []
    for stem in plain(ours), *NAMES.get(ours, ()):
        if stem in names:
            found.append([stem])
        if ours in VECTORS and (numbered := _numbered(names, stem)):
            found.append(numbered)
    return found


def _numbered(names: Sequence[str], stem: str) -> list[str]:
    pattern = re.compile(rf"{re.escape(stem)}[_.\[]?(\d+)\]?")
    matches = filter(None, map(pattern.fullmatch, names))
    return [match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


def _next_observation(obs: Sequence[str], unused: Mapping[str, int]) -> dict[str, list[int]]:
    """Rows may be in any order, so they are never chained while such a column lies unused."""
    twins = [[x for x in unused if re.fullmatch(_LATER.format(re.escape(o)), x)] for o in obs]
    if all(len(each) == 1 for each in twins):
        return {"new_obs": [unused[each[0]] for each in twins]}
    usual = _LATER.format(r"(?:s|obs|observations?|states?)")
    alike = [x for x in unused if re.fullmatch(rf"(?:{usual})[_.\[]?\d*\]?", x)]
    if suspects := [*(x for each in twins for x in each), *alike]:
        raise ValueError(
            f"column {suspects[0]} looks like the next observation. Name all of it with --column "
            "new_obs=…, or pass --column new_obs= to take it from the next row"
        )
    return {}


def _clock(unused: Mapping[str, int]) -> dict[str, list[int]]:
    """Rows are chained only as the log's clock allows. Beside a date, its time of day is finer."""
    clocks = sorted(filter(clock.NAMES.fullmatch, unused), key=lambda x: x in ("date", "datum"))
    return {"time": [unused[clocks[0]]]} if clocks else {}


def _done(unused: Mapping[str, int], has_truncations: bool) -> dict[str, list[int]]:
    done = next((name for name in DONE if name in unused), None)
    if done and not has_truncations:
        raise ValueError(
            f"column {done} may mean that the task ended, or only that time ran out, and the two "
            f"are learnt differently. Say which: --column terminateds={done} or truncateds={done}"
        )
    return {"terminateds": [unused[done]]} if done else {}
