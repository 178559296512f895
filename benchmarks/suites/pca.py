"""PCA

`fit_transform` with default settings, beside scikit-learn and scikit-learn-intelex. The singular values of
the synthetic cases fall as 1/i, unless they are called flat. The last column holds covey's variances, and
then scikit-learn's, to those of a float64 eigendecomposition. The paintings are 40 pictures, cropped and
flipped into 403 of 400 × 300 pixels in color; only scikit-learn is run on them.

Across inputs, scikit-learn's default is often its approximate, randomized solver. So its variances need only
be no larger than covey's, and at most 30% smaller.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module

import numpy as np
from scipy.fft import idct

from benchmarks.harness import SHARED_DATA, Case, ResultMismatch
from benchmarks.sweep import Call, InputSpec, Sweep


def make_decaying_spectrum(n_rows: int, n_columns: int, dtype: type = np.float64) -> np.ndarray:
    rng, rank = np.random.default_rng(0), min(n_rows, n_columns)
    axes = np.linalg.qr(rng.standard_normal((n_columns, rank), dtype))[0].T
    axes /= np.arange(1, rank + 1)[:, None]
    return rng.standard_normal((n_rows, rank), dtype) @ axes + rng.random(n_columns, dtype)


def make_flat_spectrum(n_rows: int, n_columns: int, dtype: type) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n_rows, n_columns), dtype)


def load_faces() -> np.ndarray:
    return np.load(SHARED_DATA / "faces" / "olivetti.npz")["images"].reshape(400, -1) / np.float32(255)


def load_paintings() -> np.ndarray:
    from PIL import Image

    paths = sorted((SHARED_DATA / "paintings").iterdir())
    images = [np.asarray(Image.open(path).convert("RGB").resize((440, 340))) for path in paths]
    shifts = [(index, 4 * (index // len(images))) for index in range(403)]
    crops = [
        images[i % len(images)][offset : offset + 300, offset : offset + 400][:, :: 1 - 2 * (i // 40 % 2)]
        for i, offset in shifts
    ]
    return np.stack(crops).reshape(403, -1)


def fit_transform(module: str, n_components: int | None, X: np.ndarray) -> np.ndarray:
    pca = import_module(f"{module}.decomposition").PCA(n_components, random_state=0)
    pca.fit_transform(X)
    return pca.explained_variance_


def check_agreement(X: np.ndarray, actual: np.ndarray, expected: np.ndarray) -> str:
    centered = X - X.mean(axis=0, dtype=np.float64)
    gram = centered.T @ centered if len(X) > X.shape[1] else centered @ centered.T
    exact = np.linalg.eigvalsh(gram)[::-1][: len(actual)] / (len(X) - 1)
    error, baseline = (abs(result / exact - 1).max() for result in (actual, expected))
    if not error < 1e-4:
        raise ResultMismatch(f"variances off by {error:.0e}")
    return f"variances within {error:.0e} (scikit-learn {baseline:.0e})"


def make_case(
    name: str, make_data: Callable[[], np.ndarray], k: int | None, target: float, slow: bool = False
) -> Case:
    modules = {"scikit-learn": "sklearn"} | ({} if slow else {"intelex": "sklearnex"})
    baselines = {baseline: partial(fit_transform, module, k) for baseline, module in modules.items()}
    name = f"{name}, {k or 'all'} components"
    return Case(
        name,
        make_data,
        partial(fit_transform, "covey", k),
        baselines,
        check_agreement,
        target,
        list(baselines) if slow else [],
    )


CASES = [
    make_case("Paintings, 403 × 360,000 uint8", load_paintings, 400, 10, slow=True),
    make_case("1M × 50", partial(make_decaying_spectrum, 1_000_000, 50), None, 2),
    make_case("1M × 50", partial(make_decaying_spectrum, 1_000_000, 50), 10, 2),
    make_case("20k × 2,000 float32", partial(make_decaying_spectrum, 20_000, 2000, np.float32), 50, 2),
    make_case("20k × 2,000 float32, flat", partial(make_flat_spectrum, 20_000, 2000, np.float32), 50, 1),
    make_case("Faces, 400 × 4,096 float32", load_faces, 100, 2),
]


def is_variance_not_lower(actual: np.ndarray, expected: np.ndarray) -> bool:
    """scikit-learn's randomized solver finds less variance than there is, but never more."""
    tolerance = 1e-4 * actual + 1e-6 * actual[0]
    return bool(((0.7 * actual - tolerance <= expected) & (expected <= actual + tolerance)).all())


def iter_calls(library: str, X: np.ndarray, spec: InputSpec) -> Iterator[Call]:
    pca = import_module(f"{library}.decomposition").PCA(spec.k, random_state=0)
    yield Call("`fit`", lambda: pca.fit(X).explained_variance_, is_variance_not_lower)
    yield Call(
        "`fit_transform`", lambda: (pca.fit_transform(X), pca.explained_variance_)[1], is_variance_not_lower
    )
    # From here on both libraries get one model, whatever their fits found.
    k, rng = pca.n_components_, np.random.default_rng(0)
    axes = idct(np.eye(k, spec.n_columns), norm="ortho")
    pca.components_[:], pca.explained_variance_[:], pca.noise_variance_ = axes, 2, float(k < spec.n_columns)
    scores = rng.random((spec.n_rows, k), spec.dtype)
    yield Call("`transform`", lambda: pca.transform(X)[:100])
    yield Call("`inverse_transform`", lambda: pca.inverse_transform(scores)[:100])
    yield Call("`score`", lambda: pca.score(X))


SWEEP = Sweep(
    iter_calls,
    [
        InputSpec(100, 2),
        InputSpec(100, 10, k=3, container="pandas"),
        InputSpec(100, 2000, k=5),
        InputSpec(300, 300),
        InputSpec(1000, 1),
        InputSpec(1000, 1000, "float32"),
        InputSpec(1000, 1500, k=10, values="noise", one_thread=True),
        InputSpec(1500, 40, "float32", k=12),
        InputSpec(2000, 768, "float32", k=200),
        InputSpec(3000, 2000, k=2, values="noise"),
        InputSpec(5000, 1200, k=20, values="duplicates"),
        InputSpec(10_000, 2000, "float32", k=5),
        InputSpec(20_000, 384, "float32"),
        InputSpec(20_000, 500, k=3),
        InputSpec(30_000, 200, "float32", k=20, container="Fortran"),
        InputSpec(50_000, 150, k=6, container="pandas"),
        InputSpec(100_000, 10, values="duplicates"),
        InputSpec(100_000, 64, "float32", k=16, one_thread=True),
        InputSpec(200_000, 12, k=7, container="polars"),
        InputSpec(1_000_000, 6, k=2, container="Fortran"),
        InputSpec(10_000_000, 2, "float32", k=1),
    ],
    scaling_inputs=[InputSpec(300_000, 16, k=4), InputSpec(3000, 1000, "float32", k=20)],
)
