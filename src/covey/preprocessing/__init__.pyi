from ._features import FeatureSearch as FeatureSearch
from ._features import PolarTransformer as PolarTransformer
from ._min_max import MaxAbsScaler as MaxAbsScaler
from ._min_max import MinMaxScaler as MinMaxScaler
from ._quantiles import QuantileTransformer as QuantileTransformer
from ._quantiles import RobustScaler as RobustScaler
from ._standard import StandardScaler as StandardScaler

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
