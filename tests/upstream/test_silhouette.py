from tests.upstream.loader import load_sklearn_tests

globals().update(
    load_sklearn_tests(
        "metrics.cluster.tests.test_unsupervised", "metrics", "silhouette_score", "silhouette_samples"
    )
)
