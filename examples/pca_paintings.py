"""The components of a painter's work.

`find_components` accepts a directory of images. The mean is the painter's typical composition, and the
components are the main variations on it: light or dark, warm or cold, oval or square.

    python pca_paintings.py DIRECTORY

Any directory of images works. Bob Ross's paintings, which are in copyright, were collected by Jared
Wilber: https://github.com/jwilber/Bob_Ross_Paintings.
"""

import sys

import matplotlib.pyplot as plt

import covey
from covey import plot

if len(sys.argv) != 2:
    sys.exit(__doc__)
result = covey.find_components(sys.argv[1], 0.99)
print(result)

top, bottom = plt.figure(figsize=(11, 7), layout="constrained").subfigures(2, 1, hspace=0.05)
plot.component_images(result, n_components=9, ax=top.subplots(2, 5))
counts = [max(result.n_components // divisor, 1) for divisor in (16, 4, 2, 1)]
plot.reconstructions(result, result.images[:2], n_components=counts, ax=bottom.subplots(2, 5))
plt.savefig("pca_paintings.png")
