"""Formats formulas as infix text. The text is for display only, and is never parsed."""

import math
from collections.abc import Sequence

from covey._algorithms.symbolic_regression.formula import (
    ABS,
    ANGLE,
    ASIN,
    COLUMN,
    COS,
    EXP,
    LOG,
    PRODUCT,
    RADIUS,
    SIN,
    SUM,
    TANH,
    Node,
    Operand,
    is_raw_column,
)

_FUNCTION_NAMES = {EXP: "exp", LOG: "log", SIN: "sin", COS: "cos", TANH: "tanh", ASIN: "asin", ABS: "abs"}


def format_formula(node: Node, names: Sequence[str]) -> str:
    """Return a formula as text. A column name that is not an identifier is quoted in backticks."""
    if node.op == COLUMN:
        name = names[node.column]
        return name if name.isidentifier() else f"`{name}`"
    if node.op == PRODUCT:
        return _format_term(node, 1.0, names)
    if node.op == SUM:
        first, *others = [_format_term(term, weight, names) for term, weight in node.operands] or ["0"]
        return first + "".join(f" - {text[1:]}" if text[0] == "-" else f" + {text}" for text in others)
    arguments = [argument for argument, _ in node.operands]
    if node.op == RADIUS:
        return f"sqrt({_format_power(arguments[0], 2, names)} + {_format_power(arguments[1], 2, names)})"
    if node.op == ANGLE:
        return f"atan2({format_formula(arguments[1], names)}, {format_formula(arguments[0], names)})"
    return f"{_FUNCTION_NAMES[node.op]}({format_formula(arguments[0], names)})"


def _format_term(term: Node, weight: float, names: Sequence[str]) -> str:
    numerator = _format_factors([(base, power) for base, power in term.operands if power > 0], names)
    denominator = _format_factors([(base, -power) for base, power in term.operands if power < 0], names)
    magnitude = _format_constant(abs(weight))
    if magnitude != "1" or not numerator:
        numerator.insert(0, magnitude)
    text = "*".join(numerator)
    if len(denominator) == 1:
        text += f"/{denominator[0]}"
    elif denominator:
        text += f"/({'*'.join(denominator)})"
    return f"-{text}" if weight < 0 else text


def _format_factors(factors: list[Operand], names: Sequence[str]) -> list[str]:
    """Format factors with positive exponents. The square roots of columns share one sqrt, which is first."""
    radicands = []
    texts = []
    for base, exponent in factors:
        if exponent == 0.5 and base.op == COLUMN:
            radicands.append(format_formula(base, names))
        else:
            texts.append(_format_power(base, exponent, names))
    return [f"sqrt({'*'.join(radicands)})", *texts] if radicands else texts


def _format_power(base: Node, exponent: float, names: Sequence[str]) -> str:
    text = format_formula(base, names)
    if base.op == RADIUS and exponent != 1:
        text = text.removeprefix("sqrt")
        exponent /= 2
    exponent_text = _format_constant(exponent)
    if exponent_text == "0.5":
        return f"sqrt({text})"
    if base.op == SUM and not _is_wrapped_column(base):
        text = f"({text})"
    return text if exponent_text == "1" else f"{text}^{exponent_text}"


def _is_wrapped_column(node: Node) -> bool:
    """Return whether a sum consists of one raw column with weight 1."""
    return len(node.operands) == 1 and is_raw_column(node.operands[0][0]) and node.operands[0][1] == 1


def _format_constant(value: float) -> str:
    """Format a positive number, as a small multiple of π/4 or of 1/3 where it is one."""
    for unit, denominators in (math.pi, (1, 2, 4)), (1.0, (1, 3)):
        for denominator in denominators:
            multiple = value * denominator / unit
            if 0.5 < multiple < 100 and abs(multiple - round(multiple)) < 1e-12:
                numerator = str(round(multiple))
                if unit == math.pi:
                    numerator = "pi" if numerator == "1" else f"{numerator}*pi"
                return numerator if denominator == 1 else f"({numerator}/{denominator})"
    return f"{value:.10g}"
