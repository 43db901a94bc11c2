"""Whatever public.txt lists keeps working. A new public name is added there on purpose."""

import inspect
from pathlib import Path

from tqcflow import flows, stages
from tqcflow.flows.cli import app
from tqcflow.stages.config.settings import fields
from tqcflow.stages.policy.serving import Policy


def parameters(name, function):
    """Those that can be passed by position have it in their line."""
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = "" if each.kind is each.KEYWORD_ONLY else f"{place} "
        yield f"{name}({position}{each.name}{'' if each.default is each.empty else '=…'})"


def python_names(name, value):
    if not inspect.isclass(value):
        yield from parameters(name, getattr(value, "fn", value))
        return
    yield name
    for member, each in vars(value).items():
        if member == "__init__" or not member.startswith(("_", "model_")):
            each = getattr(value, member)
            ours = inspect.isroutine(each) and each.__module__.startswith("tqcflow")
            yield from parameters(f"{name}.{member}", each) if ours else [f"{name}.{member}"]


def public_names():
    for package in flows, stages:
        for name in package.__all__:
            yield from python_names(f"{package.__name__}.{name}", getattr(package, name))
    yield from python_names("policy", Policy)
    for verb in app:
        if not verb.startswith("-"):
            for each in app[verb].assemble_argument_collection():
                if not each.children:  # a dataclass is listed too, besides its flags
                    yield f"tqcflow {verb} {each.name}"
    yield from (f"config {key}" for key in fields())


def test_public_names_flags_and_keys():
    pinned, found = (
        set(Path(__file__).with_name("public.txt").read_text().splitlines()),
        set(public_names()),
    )
    assert sorted(pinned - found) == [], "these are released, and must keep working"
    assert sorted(found - pinned) == [], "add these to public.txt, if they are meant to be public"
