from ._pca import PCA as PCA

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
