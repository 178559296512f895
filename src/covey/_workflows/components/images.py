"""The result of `find_components` for a set of images."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from covey._algorithms.pca.fit import PCAFit, fit_pca
from covey._algorithms.pca.projection import project_rows, reconstruct_rows
from covey._algorithms.sampling import select_spaced_indices
from covey._backend.block_matrix import ArrayMatrix
from covey._inspection.component_images import (
    IntensityRange,
    build_previews,
    compute_image_range,
    select_component_counts,
)
from covey._inspection.component_scores import N_PLOTTED_COMPONENTS, build_score_sample
from covey._io.files import Writers
from covey._io.images.stacks import PREVIEW_FILENAMES
from covey._reporting.contact_sheet import render_previews
from covey._results.components import ComponentReport, ImagePreviews, ScoreSample
from covey._utils.arrays import Array, FloatArray
from covey._utils.parameters import check_number
from covey._workflows.components.inputs import ImageInput
from covey._workflows.components.result import Components

_N_RECONSTRUCTED_IMAGES = 6  # Trades variety for the size of the report.
_MAX_SHEET_COMPONENTS = 100  # A 10 × 10 contact sheet.
_MAX_REPORT_COMPONENTS = 17  # With the mean, three rows of six.


class ImageComponents(Components):
    """The principal components of a set of images, as returned by `find_components`.

    The image shape is (height, width) for grayscale and (height, width, 3) for color.
    """

    def __init__(self, data: ImageInput, matrix: ArrayMatrix, pca: PCAFit, n_components: int) -> None:
        super().__init__(data, pca, n_components, data.n_rows)
        self._stack = data.stack
        self._matrix = matrix  # One flattened image per row.

    @property
    def scores(self) -> FloatArray:
        return self._fitted_scores[:, : self.n_components]

    @property
    def skipped(self) -> dict[str, str]:
        """The error message for each image that could not be read, by name."""
        return dict(self._stack.skipped)

    @property
    def size(self) -> tuple[int, int]:
        """The common (width, height) of the images."""
        return self._stack.size

    @property
    def images(self) -> Array:
        """The images at their common size, of shape (n_rows, *image_shape)."""
        return self._stack.pixels.reshape(-1, *self._stack.image_shape)

    @property
    def mean_image(self) -> FloatArray:
        """The mean of the images, in the units of their pixels."""
        return self._pca.mean.reshape(self._stack.image_shape)

    @property
    def component_images(self) -> FloatArray:
        """The `components`, reshaped to (n_components, *image_shape)."""
        return self.components.reshape(-1, *self._stack.image_shape)

    def reconstruct(self, which: Any = slice(None), n_components: int | None = None) -> FloatArray:
        """Reconstruct images from their leading components.

        Parameters
        ----------
        which : int, slice or array of int, optional
            An index into `images`. By default, all the images.
        n_components : int, optional
            By default, the number kept. A larger number is allowed, and can require a new fit.

        Returns
        -------
        ndarray with the shape of ``images[which]``
        """
        if n_components is None:
            n_components = self.n_components
        check_number("n_components", n_components, 0, min(self._matrix.shape), integer=True)
        pca = self._pca
        if n_components > len(pca.components):
            pca = fit_pca(self._matrix, int(n_components))
        components = pca.components[:n_components]

        selected = self._matrix.X[which]
        matrix = ArrayMatrix(np.atleast_2d(selected), dtype=self._matrix.dtype)
        scores = project_rows(matrix, pca.mean, components)
        reconstructed = reconstruct_rows(ArrayMatrix(scores), pca.mean, components)
        return reconstructed.reshape(*selected.shape[:-1], *self._stack.image_shape)

    def _make_extra_writers(self) -> Writers:
        images = render_previews(self._build_previews(_MAX_SHEET_COMPONENTS), self._pca.variance_ratio)
        image_writers = {
            filename: partial(image.save, compress_level=1)  # The fastest level.
            for filename, image in zip(PREVIEW_FILENAMES, images, strict=True)
        }
        return {**super()._make_extra_writers(), **image_writers}

    def _build_report(self) -> ComponentReport:
        previews = self._build_previews(_MAX_REPORT_COMPONENTS)
        return ComponentReport(self._build_summary(), self._score_sample, previews=previews)

    def _build_previews(self, max_components: int) -> ImagePreviews:
        indices = select_spaced_indices(self.n_rows, _N_RECONSTRUCTED_IMAGES)
        counts = select_component_counts(self.n_components)
        reconstructions = [self.images[indices], *(self.reconstruct(indices, count) for count in counts)]
        components = self.component_images[:max_components]
        return build_previews(self.mean_image, components, reconstructions, counts, self._intensity_range)

    @cached_property
    def _fitted_scores(self) -> FloatArray:
        """The scores on every fitted component, whether or not it is kept."""
        return self._pca.compute_scores(self._matrix)

    @cached_property
    def _intensity_range(self) -> IntensityRange:
        return compute_image_range(self._stack.pixels)

    @cached_property
    def _score_sample(self) -> ScoreSample:
        rows = self._input.plotted_rows
        return build_score_sample(rows, self._fitted_scores[rows.indices, :N_PLOTTED_COMPONENTS])
