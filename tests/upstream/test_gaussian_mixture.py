from tests.upstream.loader import load_sklearn_tests

globals().update(load_sklearn_tests("mixture.tests.test_gaussian_mixture", "mixture", "GaussianMixture"))
