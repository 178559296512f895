"""The dendrogram of a hierarchical clustering."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from covey._algorithms.density.dendrogram import Dendrogram, cut_into_clusters
from covey._reporting.colors import get_cluster_color
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize, truncate_text
from covey._utils.parameters import check_number
from covey.plot._axes import LITERAL_TEXT, MUTED_COLOR, ensure_axes, get_foreground_color, set_labels

_MAX_TICK_LABEL_LENGTH = 32
_MAX_LABELED_LEAVES = 150  # With more, a figure tall enough for the labels would not fit a screen or page.
_LEAF_HEIGHT = 0.16  # Inches: one line of small text.
_MARGIN_HEIGHT = 0.8  # Inches, for the x axis.
_DEFAULT_FIGURE_SIZE = (6.4, 4.4)


def dendrogram(model: Any, *, names: Any = None, max_leaves: int | None = 40, ax: Axes | None = None) -> Axes:
    """Plot the tree of a fitted `AgglomerativeClustering`, with its clusters in color and its cut dashed.

    Parameters
    ----------
    model : AgglomerativeClustering
        covey's or scikit-learn's. A fit by scikit-learn needs `compute_distances=True`.
    names : array-like of shape (n_samples,), optional
        A name for each row. By default, its index.
    max_leaves : int or None, default 40
        Draw only the top of the tree, down to this many subtrees, each labeled with its number of rows.
        None draws every row. More than 150 leaves are not labeled.
    ax : Axes, optional
        As in `scatter`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covey import plot
    >>> from covey.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering(2).fit([[0], [1], [10], [12]])
    >>> ax = plot.dendrogram(model, names=["a", "b", "c", "d"])
    """
    tree = _get_tree(model)
    n_rows = len(tree.heights) + 1
    if max_leaves is not None:
        check_number("max_leaves", max_leaves, 2, integer=True)
    row_names = np.arange(n_rows) if names is None else np.asarray(names, object)
    if row_names.shape != (n_rows,):
        raise InputError(
            f"names must have one entry for each of {n_rows:,} rows, not shape {row_names.shape}."
        )
    n_leaves = min(max_leaves or n_rows, n_rows)
    _, first_rows, sizes = np.unique(cut_into_clusters(tree, n_leaves), return_index=True, return_counts=True)

    # Renumber the top of the tree as a tree of its own, whose leaves are the subtrees.
    top_children = tree.children[n_rows - n_leaves :]
    children = top_children.argsort(axis=None).argsort().reshape(-1, 2)
    heights = np.append(np.zeros(n_leaves), tree.heights[n_rows - n_leaves :])
    positions = _compute_positions(children)
    node_labels = _label_nodes(children, model.labels_[first_rows])
    # A node belongs to one cluster if it was formed below the cut.
    nodes = np.append(np.sort(top_children, axis=None), 2 * n_rows - 2)
    is_below_cut = nodes < 2 * n_rows - model.n_clusters_
    colors = [
        get_cluster_color(label) if is_below else MUTED_COLOR
        for label, is_below in zip(node_labels, is_below_cut, strict=True)
    ]

    is_labeled = n_leaves <= _MAX_LABELED_LEAVES
    width, height = _DEFAULT_FIGURE_SIZE
    ax = ensure_axes(
        ax, (width, max(height, _MARGIN_HEIGHT + _LEAF_HEIGHT * n_leaves) if is_labeled else height)
    )
    _draw_branches(ax, children, heights, positions, colors, linewidth=1.4 if is_labeled else 0.7)
    if 1 < model.n_clusters_ < n_rows:
        _draw_cut(ax, model, tree.heights)
    if is_labeled:
        tick_labels = [
            truncate_text(row_names[row], _MAX_TICK_LABEL_LENGTH) if size == 1 else pluralize(size, "row")
            for row, size in zip(first_rows, sizes, strict=True)
        ]
        ax.set_yticks(positions[:n_leaves], tick_labels, fontsize="small", **LITERAL_TEXT)
    else:
        ax.set_yticks([])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(0, 1.03 * heights.max() or 1), ylim=(1.02 * n_leaves, -1 - 0.02 * n_leaves))
    set_labels(ax, f"merge distance ({model.linkage} linkage)")
    return ax


def _get_tree(model: Any) -> Dendrogram:
    if not hasattr(model, "children_"):
        raise InputError(f"model must be a fitted AgglomerativeClustering, not {truncate_text(repr(model))}.")
    heights = getattr(model, "distances_", getattr(model, "_heights", None))
    if heights is None or len(heights) < model.n_leaves_ - 1:
        raise InputError(
            "model lacks the heights of some merges; fit it with compute_distances=True and "
            "compute_full_tree=True."
        )
    children = np.array(model.children_, np.intp, order="C")
    # Sizes matter only to cuts with a minimum cluster size.
    return Dendrogram(children, np.array(heights, np.float64), np.ones(2 * len(children) + 1, np.intp))


def _compute_positions(children: IntArray) -> FloatArray:
    """Return each node's coordinate along the leaves, in an order in which no branches cross."""
    n_leaves = len(children) + 1
    positions = np.empty(2 * n_leaves - 1)
    pending = [len(positions) - 1]
    next_position = 0
    while pending:
        node = pending.pop()
        if node < n_leaves:
            positions[node] = next_position
            next_position += 1
        else:
            pending.extend(children[node - n_leaves, ::-1])
    for node, (left, right) in enumerate(children, n_leaves):
        positions[node] = (positions[left] + positions[right]) / 2
    return positions


def _label_nodes(children: IntArray, leaf_labels: IntArray) -> list[int]:
    """Return the label of one row below each node."""
    labels = leaf_labels.tolist()
    for left in children[:, 0]:
        labels.append(labels[left])
    return labels


def _draw_branches(
    ax: Axes,
    children: IntArray,
    heights: FloatArray,
    positions: FloatArray,
    colors: list[str],
    linewidth: float,
) -> None:
    """Draw an elbow from each node to its parent, in the node's color."""
    nodes = children.ravel()
    parents = np.arange(len(children) + 1, len(heights)).repeat(2)
    x = heights[np.column_stack([nodes, parents, parents])]
    y = positions[np.column_stack([nodes, nodes, parents])]
    elbows: Any = np.stack([x, y], axis=2)
    ax.add_collection(LineCollection(elbows, colors=[colors[node] for node in nodes], linewidths=linewidth))


def _draw_cut(ax: Axes, model: Any, heights: FloatArray) -> None:
    """Draw the threshold, or else a line midway between the merges on either side of the cut."""
    height = model.distance_threshold
    if height is None:
        height = (heights[-model.n_clusters_] + heights[1 - model.n_clusters_]) / 2
    color = get_foreground_color()
    ax.axvline(height, color=color, linestyle="--", linewidth=1)
    text = pluralize(model.n_clusters_, "cluster")
    ax.annotate(
        text, (height, 1), (0, 3), ("data", "axes fraction"), "offset points", ha="center", color=color
    )
