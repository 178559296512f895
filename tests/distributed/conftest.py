import pytest


@pytest.fixture(scope="package")
def client():
    """A client of two worker processes on loopback. It is not the default scheduler."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def active_client(client):
    """The client, as the default scheduler for one test."""
    import dask

    with client.as_current(), dask.config.set(scheduler=client):
        yield client
