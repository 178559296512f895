"""The hyperparameters of UMAP."""

from dataclasses import dataclass

from covey._utils.arrays import FloatArray


@dataclass(frozen=True)
class UMAPOptions:
    """Validated parameters, with the meanings and defaults that `covey.manifold.UMAP` documents."""

    n_neighbors: int = 15  # Includes the row itself.
    n_components: int = 2
    min_dist: float = 0.1
    spread: float = 1.0
    a: float | None = None  # With `b`, overrides `min_dist`.
    b: float | None = None
    n_epochs: int | None = None
    init: str | FloatArray = "spectral"
    learning_rate: float = 1.0
    negative_sample_rate: int = 5
    repulsion_strength: float = 1.0
    set_op_mix_ratio: float = 1.0
    local_connectivity: float = 1.0
    seed: int = 0
