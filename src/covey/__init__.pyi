from . import cluster as cluster
from . import decomposition as decomposition
from . import manifold as manifold
from . import metrics as metrics
from . import mixture as mixture
from . import plot as plot
from . import preprocessing as preprocessing
from ._io.files import allow_overwrite as allow_overwrite
from ._io.tables.reader import read_table as read_table
from ._patching import patch_sklearn as patch_sklearn
from ._patching import unpatch_sklearn as unpatch_sklearn
from ._utils.exceptions import DriftWarning as DriftWarning
from ._utils.exceptions import InputError as InputError
from ._workflows.clustering.find import find_clusters as find_clusters
from ._workflows.clustering.model import ClusterModel as ClusterModel
from ._workflows.clustering.model import load as load
from ._workflows.clustering.result import Clusters as Clusters
from ._workflows.components.find import find_components as find_components
from ._workflows.components.images import ImageComponents as ImageComponents
from ._workflows.components.tables import TableComponents as TableComponents
from ._workflows.components.umap import UMAPResult as UMAPResult
from ._workflows.features.find import find_features as find_features
from ._workflows.features.result import FeatureResult as FeatureResult
from ._workflows.quantization.api import find_palette as find_palette
from ._workflows.quantization.api import quantize as quantize
from ._workflows.quantization.palette import Palette as Palette

__version__: str
