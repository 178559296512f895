from tests.upstream.borrow import borrow

globals().update(borrow("cluster.tests.test_dbscan", "cluster", "DBSCAN"))
