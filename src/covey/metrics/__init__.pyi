from ._density import density_score as density_score
from ._matching import match_labels as match_labels
from ._silhouette import silhouette_samples as silhouette_samples
from ._silhouette import silhouette_score as silhouette_score

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
