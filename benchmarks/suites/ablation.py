"""Automatic clustering: ablation

The mean score (see [quality](model_selection.md)) of the winning candidate on the generated sets, and how it
changes when one score term is set to 0, or one method's candidates may not win. The labels are the
candidates', before the verdict and before noise is set aside. Each set is searched in its own units and
standardized.
"""

from collections import defaultdict

import numpy as np

from benchmarks.harness import format_table
from benchmarks.suites.model_selection import iter_generated_sets, score_labels

METHOD_FAMILIES = ("mixture", "density", "single", "locally scaled", "k-means")


def build_report():
    from covey._algorithms.model_selection.candidates import CandidatePool
    from covey._algorithms.model_selection.representation import build_representations
    from covey._algorithms.model_selection.scoring import ScoreTerms, rank_candidates

    scores = defaultdict(list)
    for _, X, labelings in iter_generated_sets():
        matrices = {"raw": X, "scaled": X / X.std(axis=0)}
        representations = build_representations(matrices, np.random.default_rng(0))
        index_by_row = {row.tobytes(): i for i, row in enumerate(matrices[representations[0].name])}
        expected = labelings[:, [index_by_row[row.tobytes()] for row in representations[0].rows]]
        pools = [CandidatePool(representation) for representation in representations]
        ranking = rank_candidates(pools)
        selected = {"every rule": ranking[0]}
        for term in ScoreTerms._fields:
            selected[f"without {term}"] = max(
                ranking, key=lambda scored, term=term: scored.terms._replace(**{term: 0}).score
            )
        for family in METHOD_FAMILIES:
            others = (scored for scored in ranking if family not in scored.candidate.proposal.method)
            selected[f"without the {family} candidates"] = next(others, ranking[0])
        selected["in the set's own units only"] = rank_candidates(pools[:1])[0]
        for variant, scored in selected.items():
            scores[variant].append(score_labels(expected, scored.candidate.labels))
    means = {variant: np.mean(values) for variant, values in scores.items()}
    rows = [(variant, f"{mean:.3f}", f"{mean - means['every rule']:+.3f}") for variant, mean in means.items()]
    return format_table(("Variant", "Mean score", "Change"), rows)
