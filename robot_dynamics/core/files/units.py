"""The units that a table's header or a mapping may name, as factors to SI."""

from __future__ import annotations

import math
import re

LENGTH = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "km": 1e3, "ft": 0.3048, "in": 0.0254}
LENGTH |= dict.fromkeys(("meter", "meters", "metre", "metres"), 1.0)
TIME = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
ANGLE = {"rad": 1.0, "radians": 1.0} | dict.fromkeys(("deg", "degrees", "°"), math.pi / 180)
SPEED = {"m/s": 1.0, "mps": 1.0, "km/h": 1 / 3.6, "kph": 1 / 3.6, "kmh": 1 / 3.6, "mph": 0.44704}

_MOTIONS = LENGTH | ANGLE | {"mrad": 1e-3, "rev": math.tau}
UNITS = TIME | SPEED | _MOTIONS | {"µs": 1e-6, "μs": 1e-6, "rpm": math.pi / 30}
UNITS |= {f"{name}/{s}": size for name, size in _MOTIONS.items() for s in ("s", "sec")}
UNITS |= {"dps": math.pi / 180, "g": 9.80665, "mg": 9.80665e-3, "m/s^2": 1, "m/s²": 1, "m/s2": 1}
UNITS |= {"n": 1.0, "kn": 1e3, "lbf": 4.448222, "mnm": 1e-3}
UNITS |= {f"n{by}{arm}": LENGTH[arm] for by in ("", *"·.-* ") for arm in ("m", "cm", "mm")}
# What a drive or a sensor reports before it is calibrated. Only the user knows the factor to SI.
RAW_UNITS = {"a", "ma", "amp", "amps", "v", "mv", "%", "pwm", "raw", "lsb", "adc"}
RAW_UNITS |= {name + end for name in ("count", "tick", "step", "pulse") for end in ("", "s", "s/s")}

_SUFFIXES = "|".join(LENGTH | TIME | ANGLE | SPEED)
_NAME_AND_UNIT = re.compile(rf"(.+?)(?:\s*[\[(](.*)[\])]|[\s_/]+({_SUFFIXES}))")
# The signs in units, as `read_text` gives them for a file that Excel saved in a Windows code page.
_SIGNS = {r"\xb0": "°", r"\xb2": "²", r"\xb5": "µ", r"\xb7": "·"}


def folded(cell: str) -> str:
    """Return a header's cell in lower case, with the signs of its unit."""
    return re.sub(r"\\xb\d", lambda byte: _SIGNS.get(byte[0], byte[0]), cell.lower())


def name_and_unit(cell: str) -> tuple[str, str]:
    """Split a header's cell, such as 'Pos X [mm]' or 'pos_x_mm', into 'pos_x' and 'mm'."""
    match = _NAME_AND_UNIT.fullmatch(folded(cell[:100]))
    name, unit = (match[1], match[2] or match[3] or "") if match else (cell.lower(), "")
    return re.sub(r"[\s.-]+", "_", name.strip()), unit.strip()
