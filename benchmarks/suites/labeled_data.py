"""Automatic clustering: quality on real data

`covey.find_clusters` with default parameters on 42 public labeled data sets, without their label column. A
score is the adjusted Rand index against the labels. Each row that covey calls noise counts as a cluster of
its own, and the segments are scored where the verdict is "none". Some of the classes are barely clusters, so
no method approaches 1.

The selector is trained on these sets, so each is clustered with a selector that was fitted without it and its
related sets (6 folds). The selector's features and hyperparameters were chosen by cross-validation on the
same sets, so expect slightly lower scores elsewhere.
"""

from collections import defaultdict
from unittest.mock import patch

import numpy as np

from benchmarks.harness import format_table
from benchmarks.suites.model_selection import score_labels
from benchmarks.train_selector import fit_held_out_selectors, load_examples
from benchmarks.training_sets import LABELED_DIRECTORY, iter_benchmark_sets
from covey import find_clusters
from covey._algorithms.model_selection import selector


def build_report() -> str:
    if not LABELED_DIRECTORY.is_dir():
        return "The labeled data sets are absent."
    selectors = fit_held_out_selectors(load_examples())
    rows = []
    scores = defaultdict(list)
    for name, kind, data, labels in iter_benchmark_sets():
        with patch.object(selector, "load_selector", return_value=selectors[name]):
            result = find_clusters(data)
        score = score_labels(labels[None], result.segments)
        scores[kind].append(score)
        counts = (labels.max() + 1, len(result.sizes))
        rows.append((name, kind, *counts, result.verdict, f"{score:.2f}"))
    scores["**all**"] = list(np.concatenate(list(scores.values())))
    means = [(kind, len(values), f"{np.mean(values):.2f}") for kind, values in scores.items()]
    return "\n\n".join(
        [
            format_table(("Kind", "Sets", "Mean score"), means),
            format_table(("Set", "Kind", "Classes", "Found", "Verdict", "Score"), rows),
        ]
    )
