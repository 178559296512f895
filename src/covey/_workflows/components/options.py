"""Validation of the options that apply to both tables and images."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real

from covey._algorithms.umap.options import UMAPOptions
from covey._preprocessing.column_selection import resolve_columns
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_number, format_option

# Time and memory are proportional to these two, and larger values do not improve an embedding.
_MAX_UMAP_COMPONENTS = 100
_MAX_UMAP_NEIGHBORS = 500


def parse_n_components(n_components: int | float | str | None) -> int | float | None:
    """Return a positive count, a fraction of the variance in (0, 1), or None. The command passes text."""
    if n_components is None:
        return None
    if isinstance(n_components, str):
        with suppress(ValueError):
            n_components = int(n_components) if n_components.strip().isdecimal() else float(n_components)
    if isinstance(n_components, Integral) and int(n_components) >= 1:
        return int(n_components)
    if isinstance(n_components, Real) and 0 < float(n_components) < 1:
        return float(n_components)
    raise InputError(
        f"{format_option('n_components', n_components)} is not a number of components; "
        "use a positive integer such as 3, or a fraction of the variance such as 0.9."
    )


def resolve_single_column(keyword: str, selector: str | None, column_names: Sequence[str]) -> str | None:
    """Return the one column that the option `keyword` refers to, or None if `selector` is None."""
    matches = resolve_columns(selector, column_names)
    if len(matches) > 1:
        raise InputError(
            f"{format_option(keyword, selector)} matches {len(matches):,} columns; name one column."
        )
    return matches[0] if matches else None


def build_umap_options(
    n_components: int | float | None, n_neighbors: int | None, random_state: int
) -> UMAPOptions:
    """Validate the options of method="umap". `n_components` comes from `parse_n_components`."""
    defaults = UMAPOptions()
    if isinstance(n_components, float) or (n_components or 0) > _MAX_UMAP_COMPONENTS:
        raise InputError(
            f"{format_option('n_components', n_components)} is not a number of UMAP dimensions; "
            f"use an integer from 1 to {_MAX_UMAP_COMPONENTS}."
        )
    if n_neighbors is not None:
        check_number("n_neighbors", n_neighbors, 2, _MAX_UMAP_NEIGHBORS, integer=True)
    check_number("random_state", random_state, 0, 2**32 - 1, integer=True)
    return UMAPOptions(
        n_neighbors=int(n_neighbors or defaults.n_neighbors),
        n_components=n_components or defaults.n_components,
        seed=int(random_state),
    )
