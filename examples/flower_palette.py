"""Quantize a photo to 50 colors, and sort its palette.

Pixels are points in a color space, and k-means finds the 50 centers that represent them best. The color
space defines the distance: RGB gives the least squared error, and HSV allocates its colors differently.

The photo is flower.jpg, as shipped with scikit-learn: https://www.flickr.com/photos/vultilion/6056698931,
CC BY 2.0.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_image

import covey
from covey import plot

photo = load_sample_image("flower.jpg")
figure = plt.figure(figsize=(11, 8.6), layout="constrained")
image_row, space_row, palette_row = figure.subfigures(3, 1, height_ratios=[3, 4.2, 1.6])

original_ax, *quantized_axes = image_row.subplots(1, 3)
original_ax.imshow(photo)
original_ax.set_title("Original")
original_ax.set_axis_off()
for column, space in enumerate(["rgb", "hsv"]):
    palette = covey.find_palette(photo, 50, space=space)
    quantized_axes[column].imshow(
        covey.quantize(photo, palette=palette, space=space, dither=0).convert("RGB")
    )
    quantized_axes[column].set_title(f"50 colors, chosen in {space.upper()}")
    quantized_axes[column].set_axis_off()
    ax = space_row.add_subplot(1, 2, column + 1, projection="3d")
    plot.color_space(photo, palette, space=space, ax=ax)

palette = covey.find_palette(photo, 50)
for ax, order in zip(palette_row.subplots(4), ["share", "hue", "value", "pc1"], strict=True):
    plot.palette_strip(palette.sorted(order), equal=True, ax=ax)
    ax.set_ylabel(f"by {order}", rotation=0, ha="right", va="center")
plt.savefig("flower_palette.png")
