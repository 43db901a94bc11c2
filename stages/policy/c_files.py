"""The C export's three files: the code, its header, and a test of stored vectors."""

import re
import textwrap
import zlib
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..errors import InputError
from ..model.ops.onnx_ops import onnx_runner
from ..spaces.names import signal_names
from .batch_actions import action_scale
from .c_code import CProgram, c_type, literal
from .export_check import play_model
from .history import History
from .policy_file import PolicyFile
from .seen import LastAction
from .trained_range import TrainedRange

_MARK = "exported by tqcflow"
_OURS = _MARK, "main returns 0 if all stored vectors agree"
_VECTORS = 16
_CLOSE = 1e-5  # of an action's range


def c_files(
    out: Path,
    model: bytes,
    policy: PolicyFile,
    facts: dict[str, str],
    obs: np.ndarray,
    masked: bool,
) -> dict[Path, bytes]:
    """`obs` are stored observations, for the vectors."""
    if not re.fullmatch(r"[A-Za-z][\w .-]*", out.stem, re.ASCII):
        raise InputError(
            f"{out.name} also names the C function, so begin it with a letter, and use only "
            "ASCII letters, digits, spaces and . _ -"
        )
    program = CProgram(model)
    trained = TrainedRange(policy)
    scale = action_scale(policy.spaces.action)
    spaces = policy.spaces
    vectors = _vectors(model, policy, trained, obs, masked, program)
    # Both sides round to the action's own precision.
    spacing = np.spacing(np.abs([scale.low, scale.high]).max(axis=0).astype(np.float32))
    values = facts | {
        "mark": _MARK,
        "build": f"0x{zlib.crc32(model):08x}",
        "without_wrappers": facts.get("without_wrappers"),
        "header": f"{out.stem}.h",
        "name": re.sub(r"\W", "_", out.stem),
        "program": program,
        "results": program.outputs[:-1],  # `valid` is returned
        "obs": [
            *zip(signal_names(spaces.observation, "obs"), trained.low, trained.high, strict=True)
        ],
        "actions": [
            *zip(signal_names(spaces.action, "action"), scale.low, scale.high, strict=True)
        ],
        "choices": spaces.discrete.n if spaces.discrete else (),
        "last_action": LastAction(policy) if policy.spec.last_action else None,
        "history": History(policy) if policy.spec.history else None,
        "flash": sum(each.nbytes for each in program.constants.values()),
        "ram": sum(each.bytes for each in program.buffers),
        "vectors": vectors,
        "tolerances": np.where(scale.whole, 0, _CLOSE * scale.width + spacing).astype(
            spaces.action.flat_dtype
        ),
    }
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"c_type": c_type, "numbers": _numbers, "comment": _comment}
    paths = {"policy.c": out, "policy.h": out.with_suffix(".h")}
    paths["policy_test.c"] = out.with_name(f"{out.stem}_test.c")
    for path in list(paths.values())[1:]:
        if path.exists() and not any(x.encode() in path.read_bytes() for x in _OURS):
            raise InputError(
                f"the export of {out.name} also writes {path}, which exists and is not from an "
                "export. Choose another name, or move that file."
            )
    return {
        path: templates.get_template(f"{name}.jinja").render(values).encode()
        for name, path in paths.items()
    }


def _vectors(
    model: bytes,
    policy: PolicyFile,
    trained: TrainedRange,
    obs: np.ndarray,
    masked: bool,
    program: CProgram,
) -> dict[str, np.ndarray]:
    """Each input and output, as [vectors, flat]. The last steps have broken readings."""
    rows = obs.reshape(-1, obs.shape[-1])[:_VECTORS].astype(trained.dtype)
    if program.inputs[0].dtype.kind == "f":
        rows[-3, 0] = 3 * trained.high[0] + 1
        rows[-2, -1] = np.nan
        rows[-1, 0] = -np.inf
    steps = [
        feed | {array.name: x for array, x in zip(program.outputs, outputs, strict=True)}
        for feed, outputs in play_model(onnx_runner(model), policy, rows[:, None], masked)
    ]
    return {name: np.array([step[name].ravel() for step in steps]) for name in steps[0]}


def _numbers(values: np.ndarray) -> str:
    """An array's initializer."""
    if values.ndim > 1:
        return "{\n" + "".join(f"    {_numbers(row)},\n" for row in values) + "}"
    text = ", ".join(map(literal, values))
    if len(text) > 90:
        text = (
            "\n" + textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ") + "\n"
        )
    return f"{{{text}}}"


def _comment(text: str) -> str:
    """A user's text, which must not end a comment or splice its lines."""
    return re.sub(r"[^\w .,:;()\[\]%+=<>-]", "_", text)
