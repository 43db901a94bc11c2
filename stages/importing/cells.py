"""SQL that reads a table's cell as a list of numbers. What cannot be read becomes null."""

from typing import Any

PACKED = (
    "Pickled or packed cells are refused, because unpacking them can run code. Record plain "
    "numbers: in RLlib, offline_data(output_write_episodes=False, output_compress_columns=[])"
)
_WORDS = "WHEN 'true' THEN 1 WHEN 'yes' THEN 1 WHEN 'false' THEN 0 WHEN 'no' THEN 0"
# What Python prints around the numbers of a list, a tuple, an array or a tensor.
_WRAPPING = r",\s*dtype=[\w.]+|(np\.\w+|array|tensor)?\(|[\[\])]"


def numbers(cell: str, kind: Any, decimal_comma: bool = False) -> str:
    if kind.id == "blob":
        raise ValueError(f"it holds bytes. {PACKED}.")
    if kind.id == "struct":  # a Dict observation, whose parts lie in the order of their keys
        parts = sorted((name, i, part) for i, (name, part) in enumerate(kind.children, 1))
        lists = [numbers(f"struct_extract_at({cell}, {i})", part) for _, i, part in parts]
        return f"flatten([{', '.join(lists)}])"
    if kind.id in ("list", "array"):
        while (kind := kind.children[0][1]).id in ("list", "array"):
            cell = f"flatten({cell})"
        return f"TRY_CAST({cell} AS DOUBLE[])"
    if kind.id != "varchar":
        return f"[TRY_CAST({cell} AS DOUBLE)]"
    bare = rf"regexp_replace({cell}, '{_WRAPPING}', ' ', 'g')"
    items = (
        rf"regexp_split_to_array(regexp_replace({bare}, '^\s+|[\s,]+$', '', 'g'), '\s*,\s*|\s+')"
    )
    # One number in round brackets is not read, because accountants write a negative one so.
    return rf"""CASE WHEN regexp_matches({cell}, '^\s*(\[|\(.*,|(np\.\w+|array|tensor)\()')
        THEN list_transform({items}, lambda x: {_number("x", False)})
        ELSE [{_number(cell, decimal_comma)}] END"""


def seconds(cell: str, decimal_comma: bool) -> str:
    """From a number, an ISO date and time, or a time of day."""
    text = f"trim({cell}::VARCHAR)"
    # DuckDB would read 01/03/24 as a date in the year 1.
    dated = rf"CASE WHEN regexp_matches({text}, '^\d{{4}}\D') THEN {text} END"
    return f"""[coalesce({_number(text, decimal_comma)}, epoch(TRY_CAST({dated} AS TIMESTAMPTZ)),
        CASE WHEN regexp_matches({text}, '^\\d+:') THEN epoch(TRY_CAST({text} AS INTERVAL)) END)]"""


def _number(text: str, decimal_comma: bool) -> str:
    digits = f"translate({text}, ',.', '.?')" if decimal_comma else text
    return f"coalesce(TRY_CAST({digits} AS DOUBLE), CASE lower(trim({text})) {_WORDS} END)"
