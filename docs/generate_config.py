"""Writes the reference half of config.md from the config model. `make docs` runs it."""

import json
from pathlib import Path
from typing import Any

from tqcflow.stages.config.model import Config, RunOn, Section, TrainPlacement
from tqcflow.stages.config.presets import CLASSIC, KNOWN, LARGE, PAPER
from tqcflow.stages.config.rules import FIXED, section_of

PAGE = Path(__file__).with_name("config.md")
MARK = "<!-- `make docs` generates all below from stages/config. -->\n"
LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}


def ranges(schema: dict[str, Any]) -> list[str]:
    found = [f"{sign} {schema[key]:,}" for key, sign in LIMITS.items() if key in schema]
    found += [f"≤ {schema['maxItems']} items"] if "items" in schema and "maxItems" in schema else []
    inner = [*schema.get("anyOf", []), *filter(None, [schema.get("items")])]
    return found + [limit for each in inner for limit in ranges(each)]


def table(section: type[Section], prefix: str) -> list[str]:
    title = f"`{prefix[:-1]}`" if prefix else "Top level"
    lines = [f"## {title}", "", " ".join(section.__doc__.split()), ""]
    lines += ["| key | default | range | meaning |", "| --- | --- | --- | --- |"]
    below, schemas = [], section.model_json_schema()["properties"]
    shown = section
    if section is RunOn:  # its three parts have the same keys
        shown, schemas = TrainPlacement, TrainPlacement.model_json_schema()["properties"]
    for name, field in shown.model_fields.items():
        if inner := section_of(field):
            below += table(inner, f"{prefix}{name}.")
            continue
        fixed = " Fixed once the run has started." if FIXED in field.metadata else ""
        meaning = " ".join(field.description.split()) + fixed
        limits = ", ".join(dict.fromkeys(ranges(schemas[name])))
        lines.append(f"| `{name}` | `{json.dumps(field.default)}` | {limits} | {meaning} |")
    return [*lines, "", *below]


def listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"`{key}={json.dumps(value)}`" for key, value in settings.items())


def render() -> str:
    presets = ["## Presets", "", f"`train.recipe: classic` sets {listed(CLASSIC)}.", ""]
    presets.append("| preset | settings |")
    presets.append("| --- | --- |")
    for name, settings in [*KNOWN.items(), ("large", LARGE), ("paper", PAPER)]:
        presets.append(f"| {name} | {listed(settings)} |")
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "\n".join(["", *table(Config, ""), *presets, ""])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
