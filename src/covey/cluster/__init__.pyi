from ._agglomerative import AgglomerativeClustering as AgglomerativeClustering
from ._auto import AutoCluster as AutoCluster
from ._dbscan import DBSCAN as DBSCAN
from ._hdbscan import HDBSCAN as HDBSCAN
from ._kmeans import KMeans as KMeans
from ._kmeans import kmeans_plusplus as kmeans_plusplus

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
