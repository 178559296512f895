"""Seeded point sets with known clusters, on which the cluster search is tuned, and sets with none.

A family takes a random generator and returns a list of clusters. `sample_data` stacks them, and adds noise to
some.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import special_ortho_group

Rng = np.random.Generator
Clusters = list[np.ndarray]


def _sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sample_rotation(rng: Rng, d: int) -> np.ndarray:
    return special_ortho_group.rvs(d, random_state=rng)


def _to_unit_circle(angle: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _sample_unit_interval(rng: Rng, n: int, stratified: bool) -> np.ndarray:
    return (np.arange(n) + rng.uniform(0, 0.5, n)) / n if stratified else rng.uniform(size=n)


def _sample_centers(rng: Rng, radii: np.ndarray, d: int, separation: float) -> np.ndarray:
    """Pack centers so that each is `separation` mean radii from its nearest, or a little more."""
    centers = np.zeros((1, d))
    distance_scale = rng.choice([0.1, 0.4, 1.0])
    while (k := len(centers)) < len(radii):
        min_distances = separation * (radii[:k] + radii[k]) / 2
        step, anchor = rng.normal(size=d), rng.integers(k)
        center = centers[anchor] + step / np.linalg.norm(step) * min_distances[anchor] * (
            1 + rng.exponential(distance_scale)
        )
        if (np.linalg.norm(centers - center, axis=1) >= min_distances).all():
            centers = np.vstack([centers, center])
    return centers


def _sample_sizes(rng: Rng, k: int, n: float) -> np.ndarray:
    fractions = rng.lognormal(sigma=rng.choice([0, 0.3, 0.8]), size=k)
    return np.maximum(fractions / fractions.sum() * n, 20).astype(int)


def _sample_blob(rng: Rng, n: int, d: int, kind: int) -> np.ndarray:
    """Sample unit-scale rows: Gaussian (kinds 0 and 1), Student t (2), skewed (3) or uniform (4)."""
    X = rng.normal(size=(n, d))
    if kind == 2:
        return X / np.sqrt(rng.chisquare(6, (n, 1)) / 5)
    if kind == 3:
        return (rng.gamma(5, size=(n, d)) - 5) / 5**0.5 @ _sample_rotation(rng, d)
    if kind == 4:
        return X / np.linalg.norm(X, axis=1, keepdims=True) * rng.random((n, 1)) ** (1 / d) * (d + 1.5) ** 0.5
    return X


def make_round_blobs(rng: Rng) -> Clusters:
    k, d = rng.integers(2, 9), rng.choice([2, 2, 2, 3, 5, 10])
    radii = rng.lognormal(sigma=rng.choice([0, 0, 0.3, 0.7]), size=k)
    centers, sizes = (
        _sample_centers(rng, radii, d, _sample_log_uniform(rng, 3, 7)),
        _sample_sizes(rng, k, k * _sample_log_uniform(rng, 35, 300)),
    )
    kind = rng.integers(5)
    return [c + r * _sample_blob(rng, n, d, kind) for c, r, n in zip(centers, radii, sizes, strict=True)]


def make_many_blobs(rng: Rng) -> Clusters:
    k = int(_sample_log_uniform(rng, 10, 45))
    anisotropy, kind = rng.choice([0, 0.25]), rng.integers(4)
    sizes = _sample_sizes(rng, k, min(k * _sample_log_uniform(rng, 40, 300), 4000))
    return [
        c + _sample_blob(rng, n, 2, kind) * rng.lognormal(sigma=anisotropy, size=2) @ _sample_rotation(rng, 2)
        for c, n in zip(
            _sample_centers(rng, np.ones(k), 2, _sample_log_uniform(rng, 3.5, 6)), sizes, strict=True
        )
    ]


def make_stretched_blobs(rng: Rng) -> Clusters:
    k, d = rng.integers(2, 7), rng.choice([2, 2, 3, 5])
    shared = np.diag(rng.lognormal(sigma=0.9, size=d)) @ _sample_rotation(rng, d)
    anisotropy, kind = rng.choice([0, 0.3, 0.6]), rng.integers(4)
    centers = _sample_centers(rng, np.ones(k), d, _sample_log_uniform(rng, 3.5, 7) * (1 + anisotropy))
    return [
        (
            c
            + _sample_blob(rng, n, d, kind)
            * rng.lognormal(sigma=anisotropy, size=d)
            @ _sample_rotation(rng, d)
        )
        @ shared
        for c, n in zip(centers, _sample_sizes(rng, k, k * _sample_log_uniform(rng, 50, 400)), strict=True)
    ]


def make_crossing_lines(rng: Rng) -> Clusters:
    k, n, width = (
        rng.integers(2, 6),
        int(_sample_log_uniform(rng, 100, 400)),
        _sample_log_uniform(rng, 0.02, 0.12),
    )
    angles = np.pi * (np.arange(k) + rng.uniform(-0.2, 0.2, k)) / k
    return [
        rng.normal(scale=0.5, size=2) + rng.normal(size=(n, 1)) * direction + rng.normal(0, width, (n, 2))
        for direction in _to_unit_circle(angles)
    ]


def make_rings(rng: Rng) -> Clusters:
    k, d, width = rng.integers(2, 5), rng.choice([2, 2, 3]), _sample_log_uniform(rng, 0.04, 0.15)
    first, n = rng.choice([0, 0.7, 2]), _sample_log_uniform(rng, 100, 500) * (d - 1) ** 2
    clusters = []
    for radius in first + np.arange(k):
        direction = rng.normal(size=(int(n * max(radius, 1) ** 0.5), d))
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        clusters.append(radius * direction + rng.normal(0, width, direction.shape))
    return clusters


def make_spirals(rng: Rng) -> Clusters:
    k, turns, stratified = rng.integers(2, 4), rng.uniform(0.8, 2.5), rng.random() < 0.4
    n, width = (
        int(turns * k * _sample_log_uniform(rng, 30, 120) * (1 if stratified else 2)),
        _sample_log_uniform(rng, 0.01, 0.1),
    )
    arms = []
    for arm in range(k):
        t = turns * _sample_unit_interval(rng, n, stratified) ** 0.7 + 0.25
        arms.append(
            k * t[:, None] * _to_unit_circle(2 * np.pi * (t + arm / k)) + rng.normal(0, width, (n, 2))
        )
    return arms


def make_moons(rng: Rng) -> Clusters:
    width, sizes = (
        _sample_log_uniform(rng, 0.04, 0.14),
        _sample_sizes(rng, 2, _sample_log_uniform(rng, 250, 1500)) + 40,
    )
    a, b = (
        _to_unit_circle(np.pi * _sample_unit_interval(rng, n, rng.random() < 0.5))
        + rng.normal(0, width, (n, 2))
        for n in sizes
    )
    if rng.random() < 0.3:  # A blob in the hollow.
        return [a, rng.normal(0, 0.2, b.shape)]
    return [a, [1, 0.5] - b]


def _sample_square(rng: Rng, n: int, stratified: bool) -> np.ndarray:
    """Fill the square from -1 to 1, uniformly at random or on a jittered grid."""
    side = int(n**0.5) + 1
    grid = np.indices((side, side)).reshape(2, -1).T
    return 2 * ((grid + rng.uniform(0.15, 0.85, grid.shape)) / side if stratified else rng.random((n, 2))) - 1


def make_slabs(rng: Rng) -> Clusters:
    """Flat rectangles or discs in a row, with narrow gaps or touching at a point."""
    k, n, stratified = rng.integers(2, 5), int(_sample_log_uniform(rng, 120, 900)), rng.random() < 0.4
    patches, kind = [_sample_square(rng, n, stratified) for _ in range(k)], rng.integers(3)
    if kind == 0:
        length = _sample_log_uniform(rng, 1, 6)
        step = 2 + rng.uniform(1.5, 4) * (4 * length / n) ** 0.5
        return [patch * [1, length] + [step * i, 0] for i, patch in enumerate(patches)]
    if kind == 1:
        return [patch + 2 * i for i, patch in enumerate(patches)]
    return [patch[np.hypot(*patch.T) < 1] + [2.05 * i, 0] for i, patch in enumerate(patches)]


def _sample_shape(rng: Rng, density: float, stratified: bool) -> np.ndarray:
    """Return a blob, a slab, or a band along a ring, an arc, a wave or a bent line."""
    kind, size, t = rng.integers(7), _sample_log_uniform(rng, 1, 3.5), np.linspace(0, 1, 200)
    if kind == 0:
        return rng.normal(0, size / 6, (int(density * size) + 25, 2))
    if kind == 1:
        sides = size * rng.uniform(0.2, 0.7, 2)
        return _sample_square(rng, int(4 * density * sides.prod()) + 30, stratified) * sides
    if kind in (2, 3):
        curve = size * _to_unit_circle(t * np.pi * (2 if kind == 2 else rng.uniform(0.7, 1.5)))
    elif kind == 4:
        curve = size * np.column_stack([2 * t - 1, 0.3 * np.sin(t * rng.uniform(4, 12))])
    else:
        corners = np.cumsum(
            _to_unit_circle(np.cumsum(rng.choice([-1, 1], 5) * rng.choice([1.57, 2.1]))), axis=0
        )
        curve = size * np.column_stack([np.interp(t * 3, range(5), c) for c in corners.T])
        curve -= curve.mean(axis=0)
    width, extent = _sample_log_uniform(rng, 0.08, 0.45), np.abs(curve).max() + 0.5
    if rng.random() < 0.3:
        n = int(density * size * 2) + 60
        return curve[rng.integers(200, size=n)] + rng.normal(0, width / 3, (n, 2))
    grid_points = extent * _sample_square(
        rng, int(4 * extent**2 * density * max(1, 0.25 / width)), stratified
    )
    return grid_points[KDTree(curve).query(grid_points)[0] < width]


def make_scenes(rng: Rng, density_factor: float = 1) -> Clusters:
    """Assorted shapes, as close together as a clear gap allows, some inside others."""
    k, density, stratified = (
        rng.integers(2, 9),
        density_factor * _sample_log_uniform(rng, 25, 130),
        rng.random() < 0.25,
    )
    gap, density_sigma = rng.uniform(2, 5) / density**0.5, rng.choice([0, 0.5])
    clusters = [_sample_shape(rng, density, stratified)]
    while len(clusters) < k:
        shape = _sample_shape(
            rng, density * rng.lognormal(sigma=density_sigma), stratified
        ) @ _sample_rotation(rng, 2)
        tree = KDTree(np.vstack(clusters))
        for extent in np.arange(0, 30, 0.1):
            shifted = shape + rng.uniform(-extent, extent, 2)
            if tree.query(shifted, distance_upper_bound=gap)[0].min() >= gap:
                clusters.append(shifted)
                break
    return clusters


def make_crowded_scenes(rng: Rng) -> Clusters:
    """With so many rows, every bend and narrowing of a shape is significant."""
    return make_scenes(rng, density_factor=4)


def make_sketches(rng: Rng) -> Clusters:
    """Few points, on a jittered grid: discs in the hollow of an arc, or in a sparse field."""
    grid_points, k = _sample_square(rng, int(_sample_log_uniform(rng, 350, 900)), True), rng.integers(1, 3)
    spacing, radius = 2 / len(grid_points) ** 0.5, np.hypot(*grid_points.T)
    inner, centers = rng.uniform(0.6, 0.85), [[[0, 0]], [[-0.55, 0], [0.55, 0]]][k - 1]
    disc_radius = inner - spacing * rng.uniform(0.7, 2)
    disc = _sample_square(
        rng, int(len(grid_points) * (disc_radius / k) ** 2 * _sample_log_uniform(rng, 1, 5)), True
    )
    disc = disc[np.hypot(*disc.T) < 1] / (1.25 * k - 0.25)
    outer = (radius > inner) & (radius < rng.choice([1, 1.5])) & (grid_points[:, 1] < rng.uniform(0, 1.5))
    return [grid_points[outer], *(disc_radius * (disc + center) for center in centers)]


def make_walks(rng: Rng) -> Clusters:
    """Well-separated random walks, each with several density modes."""
    k, n, d = rng.integers(2, 6), int(_sample_log_uniform(rng, 200, 800)), rng.choice([2, 3])
    paths = [np.cumsum(rng.normal(size=(n, d)), axis=0) + rng.normal(size=(n, d)) for _ in range(k)]
    paths = [path - path.mean(axis=0) for path in paths]
    radii = np.array([np.linalg.norm(path, axis=1).max() for path in paths])
    return [path + center for path, center in zip(paths, _sample_centers(rng, radii, d, 2), strict=True)]


def make_tables(rng: Rng) -> Clusters:
    """Overlapping groups in correlated, skewed and rounded columns, as measurements are."""
    k, d = rng.integers(2, 7), int(_sample_log_uniform(rng, 4, 30))
    rank = min(d, rng.integers(2, 7))
    loadings = rng.normal(size=(rank, d)) / rank**0.5
    radii = rng.lognormal(sigma=0.25, size=k)
    centers, sizes = (
        _sample_centers(rng, radii, rank, _sample_log_uniform(rng, 3.5, 6.5)),
        _sample_sizes(rng, k, k * _sample_log_uniform(rng, 40, 300)),
    )
    groups = [
        (c + r * _sample_blob(rng, n, rank, rng.integers(4)) * rng.lognormal(sigma=0.2, size=rank)) @ loadings
        for c, r, n in zip(centers, radii, sizes, strict=True)
    ]
    X = np.vstack(groups)
    X += rng.normal(size=X.shape) * rng.uniform(0.2, 1, d)
    skew = rng.uniform(0.01, 0.5, d)
    X = np.expm1(skew * (X - X.mean(axis=0)) / X.std(axis=0)) / skew
    return np.split(X.round(rng.choice([1, 3])), np.cumsum(sizes)[:-1])


def make_embeddings(rng: Rng) -> Clusters:
    """Unit vectors around topics, each of which varies in directions of its own."""
    k, d = rng.integers(3, 20), rng.choice([64, 128, 384])
    factor_std, noise_std = rng.uniform(0.15, 0.45), rng.uniform(0.8, 2)
    groups = [
        rng.normal(size=d)
        + rng.normal(0, factor_std, (n, 5)) @ rng.normal(size=(5, d))
        + rng.normal(0, noise_std, (n, d))
        for n in _sample_sizes(rng, k, k * _sample_log_uniform(rng, 40, 150))
    ]
    return [group / np.linalg.norm(group, axis=1, keepdims=True) for group in groups]


class Family(NamedTuple):
    generate: Callable[[Rng], Clusters]
    n_sets: int  # Per round.


# The key is part of the seed, so renaming a family changes its data.
FAMILIES = {
    "round_blobs": Family(make_round_blobs, 3),
    "many_blobs": Family(make_many_blobs, 2),
    "stretched_blobs": Family(make_stretched_blobs, 2),
    "crossing_lines": Family(make_crossing_lines, 1),
    "rings": Family(make_rings, 1),
    "spirals": Family(make_spirals, 1),
    "moons": Family(make_moons, 1),
    "slabs": Family(make_slabs, 2),
    "scenes": Family(make_scenes, 3),
    "crowded_scenes": Family(make_crowded_scenes, 1),
    "sketches": Family(make_sketches, 2),
    "walks": Family(make_walks, 1),
    "tables": Family(make_tables, 4),
    "embeddings": Family(make_embeddings, 1),
}


def sample_data(family: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled rows and their labels. Some low-dimensional sets get noise, labeled -1."""
    rng = np.random.default_rng([seed, *family.encode()])
    clusters = FAMILIES[family].generate(rng)
    X = np.vstack(clusters)
    labels = np.repeat(range(len(clusters)), [len(cluster) for cluster in clusters])
    if X.shape[1] <= 3 and rng.random() < (0.7 if family == "crowded_scenes" else 0.25):
        noise = rng.uniform(
            X.min(axis=0), X.max(axis=0), (int(len(X) * _sample_log_uniform(rng, 0.02, 0.2)), X.shape[1])
        )
        X, labels = np.vstack([X, noise]), np.append(labels, np.full(len(noise), -1))
    order = rng.permutation(len(X))[:8000]
    return X[order], labels[order]


def _sample_correlated(rng: Rng, n: int, d: int) -> np.ndarray:
    """Standard normal columns: independent half of the time, and otherwise sharing two factors."""
    loadings = rng.normal(size=(2, d)) * rng.integers(2)
    return (rng.normal(size=(n, 2)) @ loadings + rng.normal(size=(n, d))) / np.sqrt(
        1 + (loadings**2).sum(axis=0)
    )


NULL_GENERATORS: dict[str, Callable[[Rng, int, int], np.ndarray]] = {
    "Gaussian": _sample_correlated,
    "uniform box": lambda rng, n, d: rng.random((n, d)) * rng.lognormal(sigma=0.5, size=d),
    "lognormal": lambda rng, n, d: np.exp(_sample_correlated(rng, n, d) * rng.uniform(0.4, 1.2)),
    "exponential": lambda rng, n, d: rng.exponential(size=(n, d)),
    "heavy tails": lambda rng, n, d: (
        _sample_correlated(rng, n, d) / np.sqrt(rng.chisquare(3, (n, rng.choice([1, d]))))
    ),
    "rounded": lambda rng, n, d: np.round(_sample_correlated(rng, n, d) * rng.uniform(1, 4)),
    "mostly zero": lambda rng, n, d: (
        rng.lognormal(size=(n, d)) * (rng.random((n, d)) < rng.uniform(0.1, 0.4))
    ),
    "1 to 5": lambda rng, n, d: (
        rng.integers(1, 6, (n, d))
        if rng.random() < 0.5
        else np.clip(np.round(3.4 + _sample_correlated(rng, n, d)), 1, 5)
    ).astype(float),
}
