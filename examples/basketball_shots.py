"""Polar features for basketball shots.

A logistic regression on x and y has a linear decision boundary. On the radius and angle about a chosen
origin, the boundary can curve around the basket. `find_features` needs no origin: it estimates the position
of the basket from the shots.

    python basketball_shots.py SHOTS.csv [nba_court.jpg]

The table needs the columns x_Coordinate, y_Coordinate and shot_outcome. The shots are those of
NBA_all_features.csv, from the UCI Data Science Initiative's course
https://github.com/UCIDataScienceInitiative/PredictiveModeling_withPython, and the court image is from its
sequel, AdvPredictiveModeling_withPython. Without that image, the court's main lines are drawn.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Arc, Circle, Rectangle
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import covey
from covey import plot
from covey.preprocessing import PolarTransformer

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
shots = covey.read_table(sys.argv[1])
court_image = sys.argv[2] if len(sys.argv) == 3 else None
X = shots.select(x="x_Coordinate", y="y_Coordinate")
outcome = np.where(shots["shot_outcome"], "made", "missed")
n_train = len(X) * 4 // 5
training_data = X[:n_train], outcome[:n_train]

polar_model = make_pipeline(PolarTransformer(center=(25.5, 0)), LogisticRegression())
models = {
    "x and y": LogisticRegression().fit(*training_data),
    "Polar, about mid-baseline": polar_model.fit(*training_data),
    "find_features": covey.find_features(*training_data, max_formulas=1),
}
print(models["find_features"].equation)

extent = (0, 50, 47, 3.5)  # In feet.
_, axes = plt.subplots(1, 3, figsize=(12, 3.1), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    error_rate = np.mean(model.predict(X[n_train:]) != outcome[n_train:])
    plot.decision_regions(model, background=court_image, extent=extent, resolution=600, ax=ax)
    ax.set(title=f"{name}: {error_rate:.1%} wrong", ylim=(38, 3.5))
    ax.get_legend().set_loc("lower right")
    ax.set_axis_off()
    if court_image is None:
        ax.vlines([3, 47], 0, 14.2, color="gray", linewidth=1)
        three_point_line = Arc((25, 5.25), 47.5, 47.5, theta1=22, theta2=158)
        for line in (
            three_point_line,
            Rectangle((17, 0), 16, 19),
            Circle((25, 19), 6),
            Circle((25, 5.25), 0.75),
        ):
            ax.add_patch(line).set(fill=False, edgecolor="gray")
plt.savefig("basketball_shots.png")
