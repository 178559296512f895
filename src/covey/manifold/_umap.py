"""The UMAP estimator."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from covey._algorithms.umap.fit import NeighborSearch, UMAPFit, embed_neighbors, fit_umap
from covey._algorithms.umap.options import UMAPOptions
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError
from covey._utils.finite import raise_non_finite
from covey._utils.parameters import check_choice, check_number
from covey._utils.validation import validate_matrix
from covey.manifold._neighbors import search_neighbors, validate_precomputed_knn

# A sparse matrix of up to this many values (256 MB of float64) is made dense, for the faster search.
_MAX_DENSIFIED_VALUES = 2**25
# Parameters that scale forces or distances stay within this factor of 1, so that float32 cannot overflow.
_MAX_SCALE = 1e6
_MAX_B = 10


class UMAP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Uniform manifold approximation and projection: an embedding that keeps each row near its neighbors.

    The graph and the loss are umap-learn's, and the optimizer differs, so the coordinates do too. A seed
    gives the same bits on any thread count. Duplicate rows get the same coordinates. After the neighbor
    search, a fit takes O(n_samples · n_neighbors · n_components · n_epochs) time and O(n_samples ·
    n_neighbors) memory. The estimator keeps a copy of X for `transform`.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of each neighborhood, including the row itself; at most the number of distinct rows is used.
        Values from 5 to 50 trade local detail for global structure.
    n_components : int, default=2
        The dimension of the embedding. Use 5 to 10 before clustering.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine", "correlation" and "haversine" use covey's search,
        which is approximate for large inputs. Any other metric of `sklearn.neighbors.NearestNeighbors`,
        including "precomputed", uses that class.
    metric_kwds : dict, optional
        Arguments of the metric, such as ``{"p": 3}`` for "minkowski".
    n_epochs : int, optional
        The number of optimizer steps. By default from 500, for up to 2,000 rows, to 200, for 5,000 or more.
        `transform` takes a third as many.
    learning_rate : float, default=1.0
        Multiplies the optimizer's step sizes.
    init : {"spectral", "pca", "random"} or array of shape (n_samples, n_components), default="spectral"
        The initial positions. "auto" also means "spectral".
    min_dist : float, default=0.1
        The distance below which points are not pulled closer, from 0 to `spread`. Use 0 before clustering.
    spread : float, default=1.0
        The unit of distance in the embedding.
    set_op_mix_ratio : float, default=1.0
        With 1, an edge needs either row to be a neighbor of the other. With 0, it needs both.
    local_connectivity : float, default=1.0
        The number of nearest neighbors whose edges have full weight.
    repulsion_strength : float, default=1.0
        The weight of each negative sample.
    negative_sample_rate : int, default=5
        The number of negative samples per unit of edge weight.
    a, b : float, optional
        Together, these replace `min_dist`: the similarity at distance d is 1 / (1 + a d^(2b)).
    random_state : int, RandomState instance or None, default=None
        Seeds the approximate search, the initial positions and the negative samples.
    precomputed_knn : tuple of (indices, distances), optional
        Each row's neighbors, as two arrays of at least `n_neighbors` columns. `fit` then does no search.
    low_memory, verbose : bool
        Accepted for compatibility with umap-learn, and without effect.
    n_jobs : int, optional
        The number of threads. By default OMP_NUM_THREADS if it is set, and otherwise one per core.

    Attributes
    ----------
    embedding_ : float32 ndarray of shape (n_samples, n_components)
    graph_ : sparse matrix of shape (n_samples, n_samples)
        The symmetric edge weights. Of duplicate rows, only the first has edges.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set if X has column names.

    References
    ----------
    McInnes, Healy and Melville (2018), UMAP: Uniform manifold approximation and projection for dimension
    reduction. arXiv:1802.03426.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from covey.manifold import UMAP
    >>> X = load_digits().data
    >>> model = UMAP(random_state=0).fit(X[:1500])
    >>> model.embedding_.shape, model.transform(X[1500:]).shape
    ((1500, 2), (297, 2))
    """

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str | Callable[..., float] = "euclidean",
        *,
        metric_kwds: dict[str, Any] | None = None,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: Any = "spectral",
        min_dist: float = 0.1,
        spread: float = 1.0,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        a: float | None = None,
        b: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        precomputed_knn: tuple[Any, ...] | None = None,
        low_memory: bool = True,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.random_state = random_state
        self.precomputed_knn = precomputed_knn
        self.low_memory = low_memory
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        """Embed X, of shape (n_samples, n_features). Unlike in umap-learn, `y` is ignored."""
        self._check_parameters()
        X = self._validate_rows(X, reset=True)
        options = self._build_options(X)
        search = partial(
            search_neighbors, metric=self.metric, metric_kwds=self.metric_kwds, seed=options.seed
        )
        has_knn = self.precomputed_knn is not None and self.precomputed_knn[0] is not None
        has_features = not issparse(X) and self.metric != "precomputed"
        with limit_threads(self.n_jobs):
            if has_features and not has_knn:
                self._fit = fit_umap(X, options, search)
            else:
                self._fit = self._fit_all_rows(X, options, search, has_knn, has_features)
        self.embedding_ = self._fit.embedding
        self.graph_ = csr_matrix(self._fit.expand_graph())
        return self

    def fit_transform(self, X: Any, y: object = None) -> FloatArray:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def transform(self, X: Any) -> FloatArray:
        """Return the coordinates of new rows in the fitted embedding, which does not change.

        A row that was in the fit gets its fitted coordinates. With metric="precomputed", X holds the
        distances to the fitted rows.
        """
        check_is_fitted(self)
        X = self._validate_rows(X, reset=False)
        with limit_threads(self.n_jobs):
            return self._fit.transform(X)

    def _fit_all_rows(
        self, X: Any, options: UMAPOptions, search: NeighborSearch, has_knn: bool, has_features: bool
    ) -> UMAPFit:
        """Embed an input whose duplicates cannot be merged: distances, neighbors or a large sparse matrix."""
        n_rows = X.shape[0]
        if n_rows == 1:
            raise InputError("X has n_samples=1; sparse or precomputed input needs at least 2 rows.")
        n_neighbors = min(options.n_neighbors, n_rows)
        if has_knn:
            distances, indices = validate_precomputed_knn(self.precomputed_knn, n_rows, n_neighbors)
        else:
            distances, indices = search(X, n_neighbors - 1, None)
        embedding, graph = embed_neighbors(distances, indices, options, X if has_features else None)
        rows = X if self.metric == "precomputed" else X.copy()
        return UMAPFit(rows, embedding, np.arange(n_rows), graph, options, search)

    def _validate_rows(self, X: Any, *, reset: bool) -> Any:
        if issparse(X):
            X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
            is_small = math.prod(X.shape) <= _MAX_DENSIFIED_VALUES
            return X.toarray() if is_small and self.metric != "precomputed" else X
        X = validate_matrix(self, X, reset=reset)
        if not np.isfinite(X).all():
            raise_non_finite(X)
        return X

    def _check_parameters(self) -> None:
        check_number("n_neighbors", self.n_neighbors, 2, integer=True)
        check_number("n_components", self.n_components, 1, integer=True)
        check_number("negative_sample_rate", self.negative_sample_rate, 0, integer=True)
        if self.n_epochs is not None:
            check_number("n_epochs", self.n_epochs, 0, integer=True)
        check_number("spread", self.spread, 1 / _MAX_SCALE, _MAX_SCALE)
        check_number("min_dist", self.min_dist, 0, self.spread)
        check_number("set_op_mix_ratio", self.set_op_mix_ratio, 0, 1)
        for name in ("learning_rate", "repulsion_strength", "local_connectivity"):
            check_number(name, getattr(self, name), 0, _MAX_SCALE)
        if self.a is not None or self.b is not None:
            check_number("a", self.a, 0, _MAX_SCALE, exclusive_low=True)
            check_number("b", self.b, 0, _MAX_B, exclusive_low=True)
        if not (isinstance(self.metric, str) or callable(self.metric)):
            raise InputError(f"The 'metric' parameter must be a name or a function, not {self.metric!r}.")

    def _build_options(self, X: Any) -> UMAPOptions:
        parameters = self.get_params() | {
            "init": self._validate_init(X),
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }
        return UMAPOptions(**{field.name: parameters[field.name] for field in fields(UMAPOptions)})

    def _validate_init(self, X: Any) -> str | FloatArray:
        if isinstance(self.init, str):
            check_choice("init", self.init, ("spectral", "pca", "random", "auto"))
            if self.init == "pca" and (issparse(X) or self.metric == "precomputed"):
                raise InputError("init='pca' needs dense features in X; use init='spectral'.")
            return "spectral" if self.init == "auto" else self.init
        init = check_array(self.init, dtype=np.float32, input_name="init")
        expected_shape = X.shape[0], self.n_components
        if init.shape != expected_shape:
            raise InputError(f"init has shape {init.shape}; expected {expected_shape}, one position per row.")
        return init

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "embedding_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags
