"""Automatic clustering: quality

`covey.find_clusters(X)`, with default parameters. A score is the adjusted Rand index against the best-fitting
accepted labeling, on the rows that it does not call noise; each row that covey calls noise counts as a
cluster of its own. The rules were tuned on other seeds of the generated families (`benchmarks/shapes.py`) and
on 11 small real tables. The public sets, from Gagolewski's benchmark suite 1.1, were not fitted to, but their
scores were watched while the rules were designed, so they are not a blind test. The selector, which
decides above 3 columns, was trained on the data of uci_ecoli, uci_ionosphere, uci_statlog, uci_wine and
other_iris5, or on related sets.
"""

from collections import defaultdict

import numpy as np

from benchmarks import shapes
from benchmarks.harness import SHARED_DATA, format_table

FIRST_SEED, ROUNDS = 1000, 4
NULL_SHAPES = (100, 1), (100, 3), (150, 20), (300, 2), (300, 8), (500, 50), (1000, 1), (1000, 4), (2000, 2)


def score_labels(labelings, labels):
    from sklearn.metrics import adjusted_rand_score

    singleton_noise = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return max(adjusted_rand_score(truth[truth >= 0], singleton_noise[truth >= 0]) for truth in labelings)


def load_public_sets():
    """Return the name, rows and accepted labellings of each public set of up to 20,000 rows."""
    files = {path.stem: np.load(path) for path in sorted((SHARED_DATA / "clustering").glob("*.npz"))}
    return [(name, file["X"], file["labels"]) for name, file in files.items() if len(file["X"]) <= 20_000]


def iter_generated_sets():
    for name, family in shapes.FAMILIES.items():
        for seed in range(FIRST_SEED, FIRST_SEED + family.n_sets * ROUNDS):
            X, labels = shapes.sample_data(name, seed)
            yield name.replace("_", " "), X, labels[None]


def build_report():
    from covey import find_clusters

    by_family = defaultdict(list)
    for family, X, labelings in iter_generated_sets():
        by_family[family].append(score_labels(labelings, find_clusters(X).labels))
    by_family["**all**"] = np.concatenate(list(by_family.values()))
    generated = [(family, len(scores), f"{np.mean(scores):.3f}") for family, scores in by_family.items()]

    public, scores = [], []
    for name, X, labelings in load_public_sets():
        result = find_clusters(X)
        scores.append(score_labels(labelings, result.labels))
        public.append((name, labelings[0].max() + 1, result.n_clusters, result.verdict, f"{scores[-1]:.2f}"))
    public += [("**mean**, target 0.84", "", "", "", f"**{np.mean(scores):.3f}**")] if scores else []

    rng, nulls = np.random.default_rng(FIRST_SEED), []
    for kind, make_data in shapes.NULL_GENERATORS.items():
        nulls.append(
            (
                kind,
                len(NULL_SHAPES),
                sum(find_clusters(make_data(rng, *shape)).verdict == "none" for shape in NULL_SHAPES),
            )
        )
    nulls.append(("**all**, target 95%", sum(row[1] for row in nulls), sum(row[2] for row in nulls)))

    return "\n\n".join(
        [
            "## Generated sets",
            format_table(("Family", "Sets", "Mean score"), generated),
            "## Public sets",
            format_table(("Set", "Clusters", "Found", "Verdict", "Score"), public),
            "## Structureless inputs",
            "Each kind at " + ", ".join(f"{n:,} × {d}" for n, d in NULL_SHAPES) + ".",
            format_table(("Kind", "Inputs", 'Verdict "none"'), nulls),
        ]
    )
