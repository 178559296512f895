from tests.upstream.loader import load_sklearn_tests

globals().update(load_sklearn_tests("cluster.tests.test_hierarchical", "cluster", "AgglomerativeClustering"))
