from tests.upstream.loader import load_sklearn_tests

globals().update(load_sklearn_tests("neighbors.tests.test_neighbors", "neighbors", "NearestNeighbors"))
