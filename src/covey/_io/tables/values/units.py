"""Units and currencies: which spellings are the same unit, and the factors between units of one dimension."""

import re
from typing import NamedTuple

# As a prefix, only these ISO 4217 codes are currencies, since ABC 123 is more often an identifier.
_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|"
    "LKR|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
CURRENCY_PATTERN = (
    rf"(?:[A-Z]{{0,2}}[$¢£¥֏৳฿₠-₿]|{_CURRENCY_CODES}|(?:[Rr]s|Rp|[Kk]r|S?Fr|руб)\.?|RM|zł|Kč|Ft|円|元|원)"
)
_CURRENCY_ALIASES = {
    **dict.fromkeys(["US$", "USD"], "$"),
    **dict.fromkeys(["Rs", "rs", "INR"], "₹"),
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "円": "¥",
    "PLN": "zł",
    "CZK": "Kč",
    "BRL": "R$",
    "Fr": "CHF",
}
# Dimension -> the lowercase, singular spellings of a unit -> its size.
_UNIT_SIZES: dict[str, dict[str, float]] = {
    "mass": {
        "pg": 1e-12,
        "ng": 1e-9,
        "μg ug mcg": 1e-6,
        "mg": 1e-3,
        "g gr gram": 1,
        "kg kilo kilogram": 1e3,
        "t tonne": 1e6,
        "oz ounce": 28.349523125,
        "lb pound": 453.59237,
    },
    "length": {
        "nm": 1e-9,
        "μm um": 1e-6,
        "mm": 1e-3,
        "cm": 1e-2,
        "m meter metre": 1,
        "km": 1e3,
        "in inch inches": 0.0254,
        "ft foot feet": 0.3048,
        "yd yard": 0.9144,
        "mi mile": 1609.344,
    },
    "area": {"m2 m² sqm": 1, "ha": 1e4, "km2 km²": 1e6, "ft2 ft² sqft": 0.09290304, "acre": 4046.8564224},
    "volume": {"μl ul": 1e-6, "ml": 1e-3, "cl": 1e-2, "dl": 0.1, "l liter litre": 1},
    "time": {
        "ns": 1e-9,
        "μs us": 1e-6,
        "ms": 1e-3,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": 86_400,
        "wk week": 604_800,
        "mo month": 2_629_800,
        "y yr year": 31_557_600,
    },
    "data": {
        "b byte": 1,
        "kb": 1e3,
        "mb": 1e6,
        "gb": 1e9,
        "tb": 1e12,
        "kib": 2**10,
        "mib": 2**20,
        "gib": 2**30,
        "tib": 2**40,
    },
    "amount": {"pmol": 1e-12, "nmol": 1e-9, "μmol umol": 1e-6, "mmol": 1e-3, "mol": 1},
    "frequency": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "length/time": {"kph kmh": 1e3 / 3600, "mph": 1609.344 / 3600},
    "ratio": {"% percent pct": 1e-2, "‰": 1e-3, "ppm": 1e-6, "ppb": 1e-9},
    # Temperatures differ by an offset, so no factor converts them.
    "celsius": {"°c ℃ ºc": 1},
    "fahrenheit": {"°f ℉ ºf": 1},
}


class Unit(NamedTuple):
    """An unknown unit or a currency is its own dimension."""

    dimension: str
    size: float = 1.0


_UNITS = {
    spelling: Unit(dimension, size)
    for dimension, sizes in _UNIT_SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}


def is_currency(name: str) -> bool:
    return re.fullmatch(CURRENCY_PATTERN, name) is not None


def is_known_unit(name: str) -> bool:
    """Return whether `name` is certainly a unit, unlike the A of 12A."""
    return "/" in name or is_currency(name) or parse_unit(name).dimension in _UNIT_SIZES


def parse_unit(name: str) -> Unit:
    """Parse a unit, a currency, or a quotient such as mg/dL."""
    if "/" in name:
        numerator, denominator = map(parse_unit, name.split("/", 1))
        dimension = f"{numerator.dimension}/{denominator.dimension}"
        if is_currency(numerator.dimension) and denominator in (_UNITS["hour"], _UNITS["day"]):
            dimension += f" of {denominator.size:g} s"  # Pay counts working time, so no factor gives a year.
        return Unit(dimension, numerator.size / denominator.size)
    name = name.replace(" ", "").replace(".", "")
    if is_currency(name):
        return Unit(_CURRENCY_ALIASES.get(name, name))
    key = name if name == "T" else name.casefold()  # Beside G, T is tera and not tonne.
    singular = key.removesuffix("s") if len(key) > 2 else key
    # The case of a short symbol matters, as in mW and MW.
    return _UNITS.get(key) or _UNITS.get(singular) or Unit(singular if len(key) > 3 else name)


def get_conversion_factor(source: str, target: str) -> float | None:
    """Return the number of `target` units in one `source` unit, or None if their dimensions differ."""
    source_unit = parse_unit(source)
    target_unit = parse_unit(target)
    return source_unit.size / target_unit.size if source_unit.dimension == target_unit.dimension else None
