"""Standardize before a logistic regression.

The L2 penalty treats all coefficients equally. A column of small values needs a large coefficient, which
the penalty suppresses, so the model nearly ignores that column. Standardization puts the columns on the
same scale. The data are the Wisconsin breast cancer measurements (Wolberg, Street and Mangasarian), as
shipped with scikit-learn.
"""

import matplotlib.pyplot as plt
import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from covey import plot
from covey.preprocessing import StandardScaler

cancer = load_breast_cancer()
X = pl.DataFrame(cancer.data, schema=list(cancer.feature_names)).select("mean area", "worst smoothness")
y = cancer.target_names[cancer.target]
models = {
    "Raw columns": LogisticRegression(),
    "Standardized": make_pipeline(StandardScaler(), LogisticRegression()),
}

_, axes = plt.subplots(1, 2, figsize=(11, 4.4), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    error_rate = 1 - cross_val_score(model, X, y).mean()
    plot.decision_regions(model.fit(X, y), X, y, ax=ax)
    ax.set_title(f"{name}: {error_rate:.1%} wrong on unseen rows")
    ax.label_outer()
plt.savefig("standardize_first.png")
