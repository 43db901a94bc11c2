"""What a run is called in Prefect."""

import re

from ...stages.config.model import fingerprint
from ...stages.store.steps import Step

# What the two UIs fill their run forms with: such as Rustic-Balmoș, and omega3-lyrae-field.
_FROM_A_FORM = re.compile(
    r"(Awesome|Rustic|Small|Gorgeous|Fantastic|Sleek|Intelligent|Unbranded|Refined|Licensed|Generic"
    r"|Practical|Ergonomic|Handcrafted|Tasty|Handmade|Incredible)-.{1,6}"
    r"|(alpha|beta|gamma|delta|epsilon|zeta|eta|theta|iota|kappa|lambda|mu|nu|xi|omicron|pi|rho"
    r"|sigma|tau|upsilon|phi|chi|psi|omega)\d*-[a-z]+(ae|i|is|um|us)(-[a-z]+){0,2}"
)


def short_name(url: str) -> str:
    """The end of its address, without what Prefect forbids in names or would format."""
    *_, folder, last = ["", *url.rstrip("/").split("/")]
    return _plain(f"{folder}-{last}" if re.fullmatch(r"seed-\d+", last) else last)


def run_key(url: str) -> str:
    """Unique to the address, and fit to be an artifact's key or part of a resource id."""
    slug = re.sub(r"[^a-z0-9]+", "-", _plain(url.rstrip("/").rpartition("/")[2]).lower()).strip(
        "-"
    )[:40]
    return f"{slug or 'run'}-{fingerprint(url)[:6]}"


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-") or "run"


def step_name(url: str, step: Step) -> str:
    return f"{short_name(url)}: {step}"


def name_flow_run(name: str) -> None:
    """Unless somebody typed a name for it."""
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    assert context
    assert context.flow_run
    was = context.flow_run.name
    if not (_is_generated(was) or was.partition(": ")[0] == name.partition(": ")[0]):
        return
    context.flow_run.name = name
    context.client.set_flow_run_name(context.flow_run.id, name)  # pyright: ignore


def _is_generated(name: str) -> bool:
    """The server's names are an adjective and an animal, from the lists of coolname."""
    from coolname.data import config

    if _FROM_A_FORM.fullmatch(name):
        return True

    words = {word for each in config.values() for word in each.get("words", ())}
    words |= {
        word for each in config.values() for phrase in each.get("phrases", ()) for word in phrase
    }
    parts = name.split("-")
    return len(parts) > 1 and words.issuperset(parts)
