from ._gaussian_mixture import GaussianMixture as GaussianMixture

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
