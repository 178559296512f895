"""Formulas with known ground truth, and random tables drawn from them."""

import csv
from typing import NamedTuple

import numpy as np

from benchmarks.harness import SHARED_DATA
from tests.naive.features import evaluate_formula


class Formula(NamedTuple):
    text: str
    ranges: dict[str, tuple[float, float]]

    def sample_data(self, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        X = np.random.default_rng(seed).uniform(
            *zip(*self.ranges.values(), strict=True), (n_rows, len(self.ranges))
        )
        return X, evaluate_formula(self.text, dict(zip(self.ranges, X.T, strict=True)))


def load_feynman_formulas() -> list[Formula]:
    """Return the 100 formulas of Udrescu and Tegmark's Feynman Symbolic Regression Database."""
    with (SHARED_DATA / "formulas" / "FeynmanEquations.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["Formula"]]
    prefixes = [f"v{index}_" for index in range(1, 11)]
    return [
        Formula(
            row["Formula"],
            {
                row[v + "name"]: (float(row[v + "low"]), float(row[v + "high"]))
                for v in prefixes
                if row[v + "name"]
            },
        )
        for row in rows
    ]


def _make_formula(text: str, **ranges: tuple[float, float]) -> Formula:
    """Each keyword lists the one-letter variables that share a range."""
    return Formula(text, {name: limits for names, limits in ranges.items() for name in names})


# Textbook laws of other fields, in their own units, and curves with signed columns.
HELD_OUT_FORMULAS = [
    _make_formula("2*pi*sqrt(l/g)*(1 + t^2/16)", l=(0.1, 3), g=(1, 25), t=(0, 1)),
    _make_formula("v*log(m/f) - g*t", v=(2000, 4500), m=(50, 100), f=(5, 30), g=(9, 10), t=(50, 300)),
    _make_formula("pi*r^4*p/(8*n*l)", r=(1e-4, 1e-3), p=(1e3, 1e5), n=(1e-3, 1e-2), l=(0.1, 2)),
    _make_formula("p + d*v^2/2 + 9.81*d*h", p=(1e4, 1e5), d=(700, 1200), v=(0, 15), h=(0, 10)),
    _make_formula("0.023*R^0.8*P^0.4*k/D", R=(1e4, 1e6), P=(0.7, 100), k=(0.1, 1), D=(0.01, 0.2)),
    _make_formula("E - 0.0257/n*log(a/b)", E=(0, 0.3), n=(1, 3), ab=(0.01, 2)),
    _make_formula("V*(1 - exp(-t/(R*C)))", V=(1, 12), t=(0, 5), RC=(0.5, 3)),
    _make_formula("a + (b - a)*exp(-k*t)", a=(10, 30), b=(60, 100), k=(0.01, 0.1), t=(0, 60)),
    _make_formula("c^2.5/(k^2.5 + c^2.5)", c=(0.1, 10), k=(1, 5)),
    _make_formula("P*r/(1 - (1 + r)^-n)", P=(1e4, 1e6), r=(0.01, 0.1), n=(5, 30)),
    _make_formula("sqrt(2*D*S/H) + D*c/100", D=(100, 5000), S=(10, 100), Hc=(1, 10)),
    _make_formula("r*N*(1 - N/K) - a*N*P", ra=(0.1, 1), NP=(1, 50), K=(40, 100)),
    _make_formula("F/sqrt((k - m*w^2)^2 + c^2*w^2)", Fkmw=(1, 3), c=(1, 2)),
    _make_formula("sqrt(g/k*tanh(k*h))", g=(5, 15), k=(0.1, 2), h=(0.5, 10)),
    _make_formula("x*tan(t) - 9.81*x^2/(2*v^2*cos(t)^2)", x=(0, 30), t=(0.2, 1.1), v=(15, 30)),
    _make_formula("20*log(d)/log(10) + 20*log(f)/log(10) + 32.44", d=(0.1, 100), f=(100, 6000)),
    _make_formula("-p*log(p) - (1 - p)*log(1 - p)", p=(0.01, 0.99)),
    _make_formula("(1 - x)^2 + 100*(y - x^2)^2", xy=(-2, 2)),
    _make_formula("sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)", abc=(-3.14, 3.14)),
    _make_formula("atan2(y - 1, x + 0.5) + z^2", xyz=(-2, 2)),
]
