from ._nearest_neighbors import NearestNeighbors as NearestNeighbors

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
