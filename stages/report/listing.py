"""Finding the runs in a folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, TqcflowError
from ..promotion.standing import served
from ..store.files import open_store
from ..store.log import entry_path
from ..store.run import Run

_DEPTH = 3


def find_runs(folder: str | Path, depth: int = _DEPTH) -> Iterator[str]:
    """The addresses of the runs at or below it."""
    store = open_store(folder)
    with suppress(InputError):  # it is a file, or not ours to read
        names = store.names("")
        if "log" in names and store.read(entry_path(1)):
            yield store.url
            return
        for name in names if depth else ():
            if not name.startswith("."):
                yield from find_runs(f"{store.url}/{name}", depth - 1)


def run_addresses(addresses: Sequence[str]) -> list[str]:
    """Each is a run's, or that of a folder of runs."""
    found = (url for each in addresses for url in [*find_runs(each)] or [open_store(each).url])
    return list(dict.fromkeys(found))


def describe_run(url: str) -> dict[str, Any]:
    """A line of `tqcflow list`. A run that cannot be read has only an `error`."""
    try:
        state = Run.existing(url).state
    except TqcflowError as error:
        return {"run": url, "error": str(error)}
    assert state.current
    now, config = served(state), state.current.config
    played = now and now.score and (now.score.held_out or now.score.scores)
    newest = state.trained(state.last_trained) or state.current
    return {
        "run": url,
        "env": config["env"]["id"],
        "seed": config["seed"],
        "rounds": state.last_trained,
        "env_steps": state.steps_through(state.last_trained),
        "promoted_round": state.promoted_round,
        "held_out_mean": played and played.mean,
        "standing": now and now.standing,
        "time": newest.time,
    }
