"""Loading a run's policies."""

from collections.abc import Mapping
from pathlib import Path

from ..config.model import Config
from ..errors import InputError
from ..spaces import Spaces
from ..store.run import Run
from .categorical import CategoricalPolicy
from .policy_file import PolicyFile
from .serving import Policy


def policies_after(
    run: Run, round: int, config: Config, spaces: Mapping[str, Spaces]
) -> dict[str, PolicyFile]:
    """Each policy as a round's training left it. Round 0 stands for the untrained ones."""
    train = run.state.trained(round)
    if train is None:
        return {name: PolicyFile.initial(config, name, own) for name, own in spaces.items()}
    return {name: PolicyFile.from_bytes(run.load(c.policy)) for name, c in train.checkpoint.items()}


def load_policy(run: str | Path, round: int | None = None, policy: str | None = None) -> Policy:
    """The promoted policy of a run, or that of a given round. It only reads the run.

    `policy` is its id, which a run with several policies needs.
    """
    file, number, digest = find_policy(Run.existing(run), round, policy)
    return (CategoricalPolicy if file.spaces.choices else Policy)._trained(file, number, digest)


def find_policy(opened: Run, round: int | None, policy: str | None) -> tuple[PolicyFile, int, str]:
    """Its file, its round, and that round's digest."""
    state = opened.state
    number = state.promoted_round if round is None else round
    train = state.trained(number or 0)
    if number is None or train is None:
        wanted = "promoted round" if number is None else f"trained round {number}"
        hint = f"Pass a round from 1 to {state.last_trained}." if state.last_trained else ""
        raise InputError(f"{opened.url} has no {wanted}. {hint}".strip())
    names = list(train.checkpoint)
    name = names[0] if policy is None and len(names) == 1 else policy
    if name is None or name not in names:
        raise InputError(
            f"{opened.url} has the policies {', '.join(names)}. Pass one as policy=, or --policy."
        )
    return PolicyFile.from_bytes(opened.load(train.checkpoint[name].policy)), number, train.digest
