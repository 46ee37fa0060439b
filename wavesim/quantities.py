"""Numbers with units, as people read and write them."""

import math
import re

from wavesim.errors import ScenarioError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


def prefixed(magnitude: float, unit: str) -> tuple[float, str]:
    """Return the size and name of the multiple of `unit` that suits `magnitude`: 1000, "km"."""
    power = math.floor(math.log10(abs(magnitude)) / 3 + 1e-9) if magnitude else 0
    lowest, highest = {"s": (-3, 0), "m": (-3, 1), "B": (0, 5)}.get(unit, (-3, 5))
    power = min(max(power, lowest), highest)
    return 1000.0**power, _PREFIXES[power] + unit


def quantity(value: float, unit: str, digits: int = 4) -> str:
    size, name = prefixed(value, unit)
    return f"{value / size:.{digits}g} {name}"


def size(count: float) -> str:
    return quantity(float(f"{count:.3g}"), "B")


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else "100% or more"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def name_shots(shots: range) -> str:
    return f"shot {shots[0]}" if len(shots) == 1 else f"shots {shots[0]} to {shots[-1]}"


def round_down(value: float, digits: int) -> float:
    """Cut `value` to that many significant digits."""
    exponent = math.floor(math.log10(value)) - digits + 1
    return float(f"{math.floor(value / 10.0**exponent * (1 + 1e-12))}e{exponent}")


def parse_wall_time(given: str | float) -> float:
    """Return the seconds in 90, "90s", "1h30m" or "01:30:00"."""
    if not isinstance(given, str) and given >= 0:
        return float(given)
    text, number = str(given).replace(" ", "").lower(), r"\d+\.?\d*"
    if re.fullmatch(number, text):
        return float(text)
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
        return 3600.0 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3])
    if re.fullmatch(f"({number}[smhd])+", text):
        return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(f"({number})(.)", text))
    raise ScenarioError(f"--max-time: cannot read {given!r}; write it like 90s, 45m or 1h30m")
