from tests.upstream.loader import load_sklearn_tests

globals().update(load_sklearn_tests("decomposition.tests.test_pca", "decomposition", "PCA"))
