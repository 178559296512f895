from ._umap import UMAP as UMAP

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
