"""Writing a round's policy as an ONNX model, or as C."""

import logging
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..model.ops.onnx_ops import onnx_runner
from ..model.user_encoder import UserEncoder, describe_encoder
from ..promotion.standing import judged
from ..promotion.verdict import STANDINGS
from ..spaces.masks import KEY
from ..store.files import save_file
from ..store.run import Run
from ..user_code import is_imported
from .c_files import c_files
from .export_check import check_export, stored_observations
from .graph import to_onnx
from .loading import find_policy
from .policy_file import PolicyFile

logger = logging.getLogger("tqcflow")


def export_policy(
    run: Run,
    out: Path,
    round: int | None,
    policy: str | None,
    action_mask: bool,
    without_wrappers: bool,
) -> None:
    if out.suffix.lower() in (".h", ".cc", ".cpp"):
        raise InputError(f"for C, name {out.with_suffix('.c')}. Its header is written beside it.")
    found = find_policy(run, round, policy)
    as_c = out.suffix.lower() == ".c"
    if as_c and found.file.spec.encoder:
        raise InputError(
            "a policy with images or a policy.encoder cannot be exported as C. Export it as ONNX."
        )
    left_out = _wrappers_left_out(run, without_wrappers)
    if found.warning:
        logger.warning("%s", found.warning)
    if found.needs_mask and not action_mask:
        logger.info("This policy learned with an action mask, so the model has the input %s.", KEY)
    file = _with_todays_trace(found.file)
    masked = action_mask or found.needs_mask
    standing = STANDINGS[judged(run.state, found.round).standing]
    facts = {"round": str(found.round), "digest": found.digest, "standing": standing}
    if left_out:
        facts["without_wrappers"] = ", ".join(left_out)

    model = to_onnx(file, facts, masked)
    obs = stored_observations(run, found)
    newest = run.state.rounds[-1] if run.state.rounds else None
    lengths = newest.evaluation.scores.lengths if newest and newest.evaluation else []
    longest = max([*lengths, (newest and newest.time_limit) or 0])
    check_export(onnx_runner(model), file, obs, masked, longest)
    files = c_files(out, model, file, facts, obs, masked) if as_c else {out: model}
    for path, contents in files.items():
        save_file(path, contents)


def _wrappers_left_out(run: Run, accepted: bool) -> list[str]:
    """Those that change observations or actions, or are not known to leave them alone."""
    effects = run.state.code.wrappers if run.state.code else {}
    names = [each.id for each in run.config().env.wrappers if effects.get(each.id, True)]
    if names and not accepted:
        known = effects.keys() >= {*names}
        unknown = "" if known else " If they change neither, tqcflow certify finds that out."
        raise InputError(
            f"the policy was judged inside env.wrappers that may change its observations or "
            f"actions, and an export holds none of them: {', '.join(names)}. If the target does "
            "what they do, or they model the plant, say so with --without-wrappers, or "
            f"without_wrappers=True.{unknown}"
        )
    return names


def _with_todays_trace(policy: PolicyFile) -> PolicyFile:
    """An encoder that was not traced where it trained is traced now, if its code is here."""
    encoder = policy.spec.encoder
    for layer in policy.spec.encoder_layers(UserEncoder):
        if encoder and not layer.graph and is_imported(layer.reference):
            traced = describe_encoder(layer.reference, layer.space)
            layers = tuple(traced if each is layer else each for each in encoder.layers)
            return replace(
                policy, spec=replace(policy.spec, encoder=replace(encoder, layers=layers))
            )
    return policy
