"""Principal component analysis. The entry points are `fit.fit_pca` and `projection.project_rows`."""
