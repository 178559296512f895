"""Seeded tables with known clusters and the properties of real data that `shapes` lacks."""

from collections.abc import Callable

import numpy as np
import polars as pl

from benchmarks import shapes

Rng = np.random.Generator
LabeledTable = tuple[pl.DataFrame, np.ndarray]


def _stack_clusters(clusters: shapes.Clusters) -> tuple[np.ndarray, np.ndarray]:
    return np.vstack(clusters), np.repeat(range(len(clusters)), [len(cluster) for cluster in clusters])


def _sample_categories(rng: Rng, labels: np.ndarray, n_columns: int, purity: float) -> dict[str, np.ndarray]:
    """Sample a latent class model: a cell has its cluster's modal level with probability `purity`."""
    columns = {}
    for index in range(n_columns):
        n_levels = rng.integers(2, 6)
        modes = rng.permutation(max(n_levels, labels.max() + 1)) % n_levels
        is_modal = rng.random(len(labels)) < purity
        codes = np.where(is_modal, modes[labels], rng.integers(n_levels, size=len(labels)))
        columns[f"category_{index}"] = np.array(list("abcde"))[codes]
    return columns


def make_irrelevant_columns(rng: Rng) -> LabeledTable:
    """Blobs in a few columns, beside 4 to 60 independent Gaussian columns."""
    X, labels = _stack_clusters(shapes.make_round_blobs(rng))
    noise = rng.normal(size=(len(X), rng.choice([4, 10, 25, 60])))
    return pl.DataFrame(np.hstack([X / X.std(axis=0), noise])), labels


def make_categories(rng: Rng) -> LabeledTable:
    """Latent classes in categorical columns, beside up to 3 numeric columns that may be noise."""
    n_clusters = rng.integers(2, 7)
    labels = rng.integers(n_clusters, size=n_clusters * rng.integers(60, 250))
    columns = _sample_categories(rng, labels, rng.integers(5, 16), rng.uniform(0.5, 0.85))
    shift = rng.choice([0, 0, 1.5])
    for index in range(rng.integers(4)):
        columns[f"number_{index}"] = rng.normal(shift * rng.normal(size=n_clusters)[labels])
    return pl.DataFrame(columns), labels


def make_ratings(rng: Rng) -> LabeledTable:
    """Five-point items whose means differ by cluster, with a response style that all items share."""
    n_clusters = rng.integers(2, 6)
    labels = rng.integers(n_clusters, size=n_clusters * rng.integers(80, 300))
    means = rng.normal(3, rng.uniform(0.7, 1.2), (n_clusters, rng.integers(5, 20)))
    X = rng.normal(means[labels], 0.7) + rng.normal(0, 0.25, (len(labels), 1))
    return pl.DataFrame(X.round().clip(1, 5)), labels


def make_nested_groups(rng: Rng) -> LabeledTable:
    """Up to 50 small clusters around a few parent centers. The labels are those of the small clusters."""
    n_parents = rng.integers(2, 6)
    n_clusters = n_parents * rng.integers(2, 11)
    n_columns = rng.integers(6, 30)
    parents = rng.normal(0, rng.uniform(2, 5), (n_parents, n_columns))
    offsets = rng.normal(0, rng.uniform(5, 8) / n_columns**0.5, (n_clusters, n_columns))
    centers = parents[np.arange(n_clusters) % n_parents] + offsets
    labels = rng.integers(n_clusters, size=n_clusters * rng.integers(20, 60))
    return pl.DataFrame(rng.normal(centers[labels])), labels


def make_curved_manifolds(rng: Rng) -> LabeledTable:
    """Spirals, rings or moons, mapped nonlinearly into 4 to 40 columns."""
    generate = rng.choice([shapes.make_moons, shapes.make_rings, shapes.make_spirals])
    X, labels = _stack_clusters(generate(rng))
    frequencies = rng.normal(0, 0.6 / X.std(), (X.shape[1], rng.choice([4, 6, 12, 40])))
    return pl.DataFrame(np.sin(X @ frequencies + rng.uniform(0, 2 * np.pi, frequencies.shape[1]))), labels


FAMILIES: dict[str, Callable[[Rng], LabeledTable]] = {
    "irrelevant_columns": make_irrelevant_columns,
    "categories": make_categories,
    "ratings": make_ratings,
    "nested_groups": make_nested_groups,
    "curved_manifolds": make_curved_manifolds,
}


def sample_table(family: str, seed: int, max_rows: int = 1500) -> LabeledTable:
    """Return at most `max_rows` shuffled rows and their labels."""
    rng = np.random.default_rng([seed, *family.encode()])
    table, labels = FAMILIES[family](rng)
    order = rng.permutation(len(labels))[:max_rows]
    return table[order], labels[order]
