"""A map of films.

Five ratings reduce to two principal components: how highly a film is rated overall, and whether critics or
audiences rate it higher.

    python film_map.py movie_ratings.csv

The ratings are FiveThirtyEight's (CC BY 4.0), of 146 films, gathered in August 2015:
fandango_score_comparison.csv in https://github.com/fivethirtyeight/data/tree/master/fandango.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import covey
from covey import plot

if len(sys.argv) != 2:
    sys.exit(__doc__)
films = covey.read_table(sys.argv[1])
ratings = ["RottenTomatoes", "RottenTomatoes_User", "Metacritic", "Metacritic_User", "IMDB"]
result = covey.find_components(films, 2, columns=ratings)
print(result.loadings)

titles = films["FILM"].str.replace(r":.*| \(\d+\)$", "")  # Without subtitle and year.
rating_group = np.where(films["IMDB"] >= 7, "IMDB 7 or more", "IMDB under 7")
_, ax = plt.subplots(figsize=(10, 6.6), layout="constrained")
plot.projection(result, rating_group, names=titles, named=30, ax=ax)
ax.set_xlabel(f"{ax.get_xlabel()}: from worse to better")
ax.set_ylabel(f"{ax.get_ylabel()}: from the audience's film to the critics'")
plt.savefig("film_map.png")
