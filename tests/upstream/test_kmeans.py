from tests.upstream.borrow import borrow

globals().update(borrow("cluster.tests.test_k_means", "cluster", "KMeans", "kmeans_plusplus"))
