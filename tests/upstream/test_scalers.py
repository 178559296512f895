from tests.upstream.loader import load_sklearn_tests

SCALERS = "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "QuantileTransformer"

globals().update(load_sklearn_tests("preprocessing.tests.test_data", "preprocessing", *SCALERS))
globals().update(load_sklearn_tests("preprocessing.tests.test_common", "preprocessing", *SCALERS))
