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
    run: Run, out: Path, round: int | None, policy: str | None, action_mask: bool
) -> None:
    if out.suffix.lower() in (".h", ".cc", ".cpp"):
        raise InputError(f"for C, name {out.with_suffix('.c')}. Its header is written beside it.")
    found, as_c = find_policy(run, round, policy), out.suffix.lower() == ".c"
    if as_c and found.file.spec.encoder:
        raise InputError(
            "a policy with images or a policy.encoder cannot be exported as C. Export it as ONNX."
        )
    if found.warning:
        logger.warning("%s", found.warning)
    if found.needs_mask and not action_mask:
        logger.info("This policy learned with an action mask, so the model has the input %s.", KEY)
    file, masked = _with_todays_trace(found.file), action_mask or found.needs_mask
    standing = STANDINGS[judged(run.state, found.round).standing]
    facts = {"round": str(found.round), "digest": found.digest, "standing": standing}
    model, obs = to_onnx(file, facts, masked), stored_observations(run, found)
    check_export(onnx_runner(model), file, obs, masked)
    files = c_files(out, model, file, facts, obs, masked) if as_c else {out: model}
    for path, contents in files.items():
        save_file(path, contents)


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
