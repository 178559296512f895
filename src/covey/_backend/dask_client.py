"""Connection to a Dask cluster. Dask is optional, so it is imported on use."""

from collections.abc import Iterator
from contextlib import contextmanager

from covey._utils.exceptions import InputError

# Shorter than Dask's default of 30 s, so that a mistyped address is reported promptly.
_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def connect_scheduler(address: str) -> Iterator[None]:
    """Run the Dask computations in this context on the cluster whose scheduler is at `address`."""
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise InputError('A cluster requires Dask; install covey with its "dask" extra.') from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot connect to a Dask scheduler at {address}: {error}") from error
    with client:
        yield
