"""Recovering an unknown transform.

These points are not linear in x, but they are linear in a function of x. `find_features` searches for that
function by symbolic regression.

    python mystery_transform.py [mystery_data.npy]

The file holds y for x = 0, 0.2 ... 29.8, and comes from Eric Nalisnick's course:
https://github.com/UCIDataScienceInitiative/AdvPredictiveModeling_withPython. Without it, the script generates
a noisy sinusoid.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import covey

x = np.arange(150) / 5
noise = np.random.default_rng(0).normal(scale=0.25, size=len(x))
y = np.load(sys.argv[1]).ravel() if len(sys.argv) > 1 else 1 + 2 * np.sin(1.5 * x) + noise
table = pl.DataFrame({"x": x, "y": y})

result = covey.find_features(table, "y")
print(result)
feature = result.transform(table).to_series()

_, axes = plt.subplots(1, 2, figsize=(11, 3.9), width_ratios=[1.6, 1], sharey=True, layout="constrained")
for ax, column in zip(axes, (table["x"], feature), strict=True):
    line = np.polynomial.Polynomial.fit(column, y, 1)
    covey.plot.scatter(pl.DataFrame([column, table["y"]]), ax=ax)
    ax.plot(*line.linspace(), color="#d55e00")
    r_squared = 1 - np.var(y - line(column.to_numpy())) / np.var(y)
    ax.set_title(f"A line in {column.name}: R² = {r_squared:.2f}")
    ax.locator_params(nbins=6)
    ax.label_outer()
plt.savefig("mystery_transform.png")
