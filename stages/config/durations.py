"""Lengths of time as people type them."""

import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)\s*(d|h|m(?:in)?|s)\s*")


def parse_duration(text: str) -> float:
    """Seconds, from the likes of "6h", "90m" and "1h30m"."""
    typed = text.strip().lower()
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in _AMOUNT.findall(typed))
    if not seconds or _AMOUNT.sub("", typed):
        raise ValueError("it should be a time such as 6h, 90m or 1h30m")
    return seconds
