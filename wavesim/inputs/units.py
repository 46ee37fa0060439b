"""Conversion to SI of the units that scenarios, table headings and file attributes name."""

import math
import re
from collections.abc import Mapping

from wavesim.arrays import Matrix
from wavesim.errors import ScenarioError

Units = Mapping[str, float]  # the factor that converts from each unit to SI

SPEED: Units = {"m/s": 1, "km/s": 1e3, "ft/s": 0.3048, "mm/us": 1e3, "mm/µs": 1e3}
LENGTH: Units = {"m": 1, "km": 1e3, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6, "ft": 0.3048}
TIME: Units = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
PRESSURE: Units = {"Pa": 1, "kPa": 1e3, "MPa": 1e6, "GPa": 1e9}
ANGLE: Units = {"deg": 1, "rad": 180 / math.pi}  # to degrees
DENSITY: Units = {"kg/m3": 1, "g/cm3": 1e3}
_DECIBEL = math.log(10) / 20  # in nepers
ATTENUATION: Units = {"dB/cm/MHz": 1e-4 * _DECIBEL, "dB/m/kHz": 1e-3 * _DECIBEL, "Np/m/MHz": 1e-6}

# These substitutions are applied in order, to a unit in lower case.
_SPELLINGS = {
    r"\*\*|\^": "",
    r"met(er|re)s?": "m",
    r"sec(ond)?s?": "s",
    r"f(ee|oo)t": "ft",
    r"grams?": "g",
    r"pascals?": "pa",
    r"degrees?|°": "deg",
    r"radians?": "rad",
    r"kilo": "k",
    r"centi": "c",
    r"milli(?!pa)": "m",
    r"micro|[µμ]": "u",
    r"nano": "n",
    r"\bcc\b": "cm3",
    r" per ": "/",
    r"[ .*·]+([a-z]+)-(?:1|(\d))$": r"/\1\2",
    r"\s": "",
}


def attenuation_units(power: float) -> Units:
    """Return the factors to nepers a metre at one hertz, if α rises as this power of frequency."""
    return {
        name: factor * (1e6 if name.endswith("MHz") else 1e3) ** (1 - power)
        for name, factor in ATTENUATION.items()
    }


def si_factor(unit: str | None, units: Units) -> float | None:
    """Return the factor from `unit` to SI, or None if it is not one of `units`."""
    return {normalise(name): factor for name, factor in units.items()}.get(normalise(unit or ""))


def in_si(values: Matrix, unit: str | None, units: Units) -> Matrix:
    if unit is None:
        return values
    if (factor := si_factor(unit, units)) is None:
        known = f"use one of {', '.join(units)}" if units else "scale the values instead"
        raise ScenarioError(f"the unit {unit!r} is not known here; {known}")
    return values * factor if factor != 1 else values


def mentioned_unit(text: str, units: Units) -> str | None:
    """Return a unit other than SI's that a line states, as in "depths in km" or "(km/s)"."""
    word = r"[^\W\d_][\w/^]*+"
    found = re.findall(rf"(?:\bin\s+|\bunits?\W+|[(\[]\s*+)({word})", text, re.IGNORECASE)
    if all(si_factor(name, units) for name in re.findall(word, text)):  # such as "km km"
        found = re.findall(word, text)
    return next((name for name in found if si_factor(name, units) not in (None, 1)), None)


def normalise(unit: str) -> str:
    """Return one spelling for all those of a unit, such as km/s for "kilometres s^-1"."""
    unit = unit.strip().replace("mPa", "millipa").replace("³", "3").lower()
    for pattern, replacement in _SPELLINGS.items():
        unit = re.sub(pattern, replacement, unit)
    return unit
