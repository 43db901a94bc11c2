"""Loading a run's policies."""

import shlex
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import isclass
from pathlib import Path
from typing import Any

from ..config.model import Config
from ..errors import DamagedRunError, InputError
from ..model.user_encoder import UserEncoder
from ..promotion.standing import Judged, judged
from ..promotion.verdict import verdict
from ..spaces import masks
from ..spaces.definitions import Dict, Discrete, Spaces
from ..store.run import Run
from ..user_code import find, is_imported
from .categorical import CategoricalPolicy
from .controller import Maker, find_baseline, maker_of
from .policy_file import PolicyFile
from .residual_baseline import require_same_actions, warn_if_edited
from .serving import Policy
from .tensor_file import tensor_digest
from .trained_range import union


def policies_after(
    run: Run, round: int, config: Config, spaces: Mapping[str, Spaces], surveyed: bool = True
) -> dict[str, PolicyFile]:
    """Each policy as a round's training left it. Round 0 stands for the untrained ones.

    Those get the history that round 1 found, unless they are to collect that round.
    """
    train = run.state.trained(round)
    if train is None and (start := run.state.start):
        return {name: PolicyFile.from_bytes(run.load(x)) for name, x in start.policies.items()}
    if train is None:
        # Limits shape what it sees, and may have changed since the run began.
        config = run.config(run.state.rounds[0].config) if run.state.rounds else config
        if config.policy.history == "auto" and surveyed:
            config = config.with_settings({"policy.history": run.state.survey_for(1).history})
        return {name: PolicyFile.initial(config, name, each) for name, each in spaces.items()}
    return {name: PolicyFile.from_bytes(run.load(c.policy)) for name, c in train.checkpoint.items()}


def starting_policies(
    run: Run, round: int, config: Config, spaces: Mapping[str, Spaces]
) -> dict[str, PolicyFile]:
    """The policies that collect a round's episodes."""
    return policies_after(run, run.state.order.collected_by(round), config, spaces, round > 1)


def load_policy(
    run: str | Path,
    round: int | None = None,
    policy: str | None = None,
    *,
    trust_code: bool = False,
    baseline: Any = None,
    fallback: Any = None,
    bounds: Any = None,
) -> Policy:
    """The promoted policy of a run, or that of a given round. It only reads the run.

    A promoted round that is in breach is refused, unless it is named or pinned.
    `policy` is its id, which a run with several policies needs. `trust_code` consents to importing
    the module that the run names as its `policy.encoder`, or as its residual's baseline. Or else
    pass that controller as `baseline`: a function, a class or an instance.
    The same goes for the function of `policy.bounds`, and `bounds`.

    `fallback` is such a controller too. It acts on the observations that are not `in_range`.
    """
    if fallback is not None and not callable(fallback):
        raise InputError(f"fallback= takes a function or a class, and {fallback!r} is neither.")
    opened = Run.existing(run)
    found = find_policy(opened, round, policy)
    if baseline is not None and not found.file.spec.residual:
        raise InputError("baseline= is for a policy that was trained with policy.residual.")
    corrected = None
    if found.file.spec.residual:
        corrected = _corrected(opened, found, baseline, trust_code)
    if bounds is not None and not found.file.spec.bounds:
        raise InputError("bounds= is for a policy that was trained with policy.bounds.")
    if found.file.spec.bounds and bounds is None:
        bounds = _named_bounds(opened, trust_code)
    hand_over = None

    if fallback is not None:
        hand_over = fallback if isclass(fallback) else lambda: fallback
        if corrected and fallback == (_named_baseline(opened) if baseline is None else baseline):
            hand_over = corrected
    if not trust_code and (encoders := found.file.spec.encoder_layers(UserEncoder)):
        raise InputError(
            f"this policy needs the code of {encoders[0].reference}. If you trust the run to name "
            "what is imported, pass trust_code=True. Its ONNX export needs no code."
        )
    if found.warning:
        warnings.warn(found.warning, stacklevel=2)
    kind = CategoricalPolicy if isinstance(found.file.spaces.action, Discrete) else Policy
    return kind._trained(
        found.file, found.round, found.digest, found.needs_mask, corrected, hand_over, bounds
    )


def _corrected(run: Run, found: "Found", given: Any, trust_code: bool) -> Maker:
    baseline = run.config().evaluate.baseline
    code = run.state.code
    url = shlex.quote(run.url)
    assert baseline
    if given is None and not trust_code:
        raise InputError(
            f"this policy corrects {baseline.id}. Pass that as baseline=, or if you trust the run "
            "to name what is imported, pass trust_code=True."
        )
    named = given is None or (is_imported(baseline.id) and given is _named_baseline(run))
    make = find_baseline(baseline) if named else maker_of(given)
    if code:
        samples = [each for each in code.baseline_samples if each.policy == found.name]
        require_same_actions(make, found.file.spaces, samples, url)
        if named:
            warn_if_edited(baseline.id, code, url)
    return make


def _named_bounds(run: Run, trust_code: bool) -> Any:
    name = run.config().policy.bounds or ""
    if not trust_code:
        raise InputError(
            f"this policy acts within the bounds of {name}. Pass that as bounds=, or if you trust "
            "the run to name what is imported, pass trust_code=True."
        )
    function = find(name, "policy.bounds")
    if run.state.code:
        warn_if_edited(name, run.state.code, shlex.quote(run.url))
    return function


def _named_baseline(run: Run) -> Any:
    baseline = run.config().evaluate.baseline
    with suppress(InputError):
        return baseline and find(baseline.id, "evaluate.baseline")


@dataclass(frozen=True)
class Found:
    file: PolicyFile
    name: str
    round: int
    digest: str
    needs_mask: bool
    """Whether it learned under action masks that are no part of its observations."""
    warning: str | None
    """Why it should not be shipped, if it is the served round or in breach."""


def find_policy(run: Run, round: int | None, policy: str | None) -> Found:
    state = run.state
    words = verdict(run.state, run.url)
    number = state.promoted_round if round is None else round
    train = state.trained(number or 0)
    files = {name: each.policy for name, each in train.checkpoint.items()} if train else {}
    if number == 0 and state.start:
        files = state.start.policies
    if number is None or not files:
        problem = f"has no trained round {number}."
        if number is None:
            problem = f"has no promoted round. {words.detail}"
        if state.last_trained:
            problem += f" Pass a round from 1 to {state.last_trained}, as round= or --round."
        raise InputError(f"{run.url} {problem}")
    if round is None and words.standing == "breach" and not state.pinned:
        raise InputError(
            f"{run.url}: {words} To take it all the same, pass round={number} or --round {number}."
        )
    names = list(files)
    name = names[0] if policy is None and len(names) == 1 else policy
    if name is None or name not in names:
        raise InputError(
            f"{run.url} has the policies {', '.join(names)}. Pass one as policy=, or --policy."
        )
    file = PolicyFile.from_bytes(run.load(files[name]))
    warning = None
    if train:
        words = verdict(state, run.url, number)
        promoted = number == state.promoted_round
        if words.standing == "breach" or (promoted and words.standing == "unproven"):
            warning = str(words)
        file = _with_confirmed_range(file, name, judged(state, number))
    needs_mask = _needs_mask(run, number, name, file.spaces)
    digest = train.digest if train else tensor_digest(file.tensors())
    return Found(file, name, number, digest, needs_mask, warning)


def _with_confirmed_range(file: PolicyFile, name: str, now: Judged) -> PolicyFile:
    """Where it has been shown to keep the rules, no fallback may take its place."""
    if file.obs_range is None or not (now.confirmation and now.holds):
        return file
    known = file.obs_range
    for _, played, _ in now.confirmation.conditions():
        known = union(known, played.ranges[name]) if name in played.ranges else known
    return replace(file, obs_range=known)


def _needs_mask(run: Run, round: int, name: str, spaces: Spaces) -> bool:
    observation = spaces.observation
    if not spaces.choices or (isinstance(observation, Dict) and masks.KEY in observation.spaces):
        return False
    if name in run.state.masked or not round:
        return name in run.state.masked
    # The first release left this out of its manifests, so only the samples can tell.
    shard = run.state.rounds[round - 1].shards[0]
    if shard.masked is None and name in shard.samples:
        from ..batches.parquet import from_parquet

        with suppress(DamagedRunError):  # a copy for serving may have no samples
            return masks.restricts(from_parquet(run.load(shard.samples[name].file), [masks.KEY])[0])
    return False
