"""The file that `calibrate` writes for `env.cases`."""

import csv
import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..config.model import Config, EnvConfig
from ..config.proof import attempt_significance, episodes_needed
from ..envs.adapters.cases import load_cases
from ..errors import InputError
from ..store.files import save_file

_TRAIN, _SELECT, _FEWEST_TESTED = 200, 100, 200
_ATTEMPTS = 100  # a run that trains every night makes many


def cases_needed(config: Config) -> int:
    settings, tested = config.evaluate, _FEWEST_TESTED
    if settings.has_rules:
        needed, _ = episodes_needed(
            settings, attempt_significance(settings.confidence, _ATTEMPTS), True
        )
        tested = max(tested, min(needed, settings.max_episodes))
    return _TRAIN + _SELECT + tested


def refuse_other_file(path: Path, names: Collection[str]) -> None:
    """Only an earlier calibration is replaced, and never a log or cases that say more."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"--out {path} should end in .csv.")
    if not path.exists():
        return
    try:
        cases = load_cases(EnvConfig(cases=str(path)))
    except InputError:
        cases = None
    if path.stat().st_size and not (cases and set(cases.arguments) <= set(names)):
        raise InputError(
            f"{path} holds something else than cases of {', '.join(names)}, which would be lost. "
            "Name another file with --out."
        )


def write_cases(path: Path, cases: Sequence[dict[str, Any]]) -> None:
    text = io.StringIO()
    table = csv.DictWriter(text, [*cases[0], "use"], lineterminator="\n")
    table.writeheader()
    for n, case in enumerate(cases):
        use = "train" if n < _TRAIN else "select" if n < _TRAIN + _SELECT else "test"
        table.writerow(case | {"use": use})
    save_file(path, text.getvalue().encode())
