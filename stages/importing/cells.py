"""SQL that reads a table's cell as a list of numbers. What cannot be read becomes null."""

from typing import Any

PACKED = (
    "Pickled or packed cells are refused, because unpacking them can run code. Record plain "
    "numbers: in RLlib, offline_data(output_write_episodes=False, output_compress_columns=[])"
)
# Thousands apart. 1,250 alone is not read, since its comma may be a decimal mark.
_GROUPING = r"[,''’\s\x{A0}\x{202F}]"
_GROUPED = r"[-+]?\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,}|([''’\s\x{A0}\x{202F}]\d{3})+(\.\d*)?)"
_HISTORIANS_ERROR = r"^\s*\[-?\d+\]\s*\pL"  # such as [-11059] No Good Data
_MISSING = rf"^\s*#|^\PN*$|{_HISTORIANS_ERROR}"  # or a spreadsheet's, or text without a digit
_ODD_CHARACTERS = "'−–－．０１２３４５６７８９', '---.0123456789'"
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
        empty = f"CASE WHEN {cell} IS NULL THEN 'nan'::DOUBLE END"
        return f"[coalesce(TRY_CAST({cell} AS DOUBLE), {empty})]"
    bare = rf"regexp_replace({cell}, '{_WRAPPING}', ' ', 'g')"
    items = (
        rf"regexp_split_to_array(regexp_replace({bare}, '^\s+|[\s,]+$', '', 'g'), '\s*,\s*|\s+')"
    )
    # One number in round brackets is not read, because accountants write a negative one so.
    return rf"""CASE WHEN regexp_matches({cell}, '^\s*(\[|\(.*,|(np\.\w+|array|tensor)\()')
            AND NOT regexp_matches({cell}, '{_HISTORIANS_ERROR}')

        THEN list_transform({items}, lambda x: {number("x", False)})
        ELSE [{number(cell, decimal_comma)}] END"""


def number(text: str, decimal_comma: bool) -> str:
    """A reading that is missing, such as `unavailable` or `#N/A`, is NaN."""
    signed = f"translate(trim({text}), {_ODD_CHARACTERS})"
    digits = f"translate({signed}, ',.', '.,')" if decimal_comma else signed
    ungrouped = f"TRY_CAST(regexp_replace({digits}, '{_GROUPING}', '', 'g') AS DOUBLE)"
    return rf"""coalesce(
        TRY_CAST({digits} AS DOUBLE),
        CASE WHEN regexp_full_match({digits}, '{_GROUPED}') THEN {ungrouped} END,
        CASE lower(trim({text})) {_WORDS} END,
        CASE WHEN {text} IS NULL OR regexp_matches({text}, '{_MISSING}') THEN 'nan'::DOUBLE END)"""
