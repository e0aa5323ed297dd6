"""Interpretable shape models and spectral tissue classification.

Each name here is loaded when it is first used, so `import anamode` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# For type checkers and editors. `_EXPORTS` below says the same to Python, and a test holds the
# two together.
if TYPE_CHECKING:
    from anamode.core.errors import AnamodeError as AnamodeError
    from anamode.core.errors import AnamodeWarning as AnamodeWarning
    from anamode.core.image.volume import Volume as Volume
    from anamode.core.io.atlas import read_atlas as read_atlas
    from anamode.core.io.describe import describe as describe
    from anamode.core.io.effects import write_difference as write_difference
    from anamode.core.io.effects import write_regression as write_regression
    from anamode.core.io.landmarks import read_landmarks as read_landmarks
    from anamode.core.io.landmarks import read_specimens as read_specimens
    from anamode.core.io.landmarks import write_landmarks as write_landmarks
    from anamode.core.io.meshes import as_mesh as as_mesh
    from anamode.core.io.meshes import read_mesh as read_mesh
    from anamode.core.io.meshes import read_meshes as read_meshes
    from anamode.core.io.meshes import write_mesh as write_mesh
    from anamode.core.io.meshes import write_meshes as write_meshes
    from anamode.core.io.models import read_field as read_field
    from anamode.core.io.models import read_model as read_model
    from anamode.core.io.models import write_clusters as write_clusters
    from anamode.core.io.models import write_field as write_field
    from anamode.core.io.models import write_model as write_model
    from anamode.core.io.outputs import together as together
    from anamode.core.io.population import read_population as read_population
    from anamode.core.io.population import read_sliders as read_sliders
    from anamode.core.io.population import write_aligned as write_aligned
    from anamode.core.io.subjects import read_subjects as read_subjects
    from anamode.core.io.volumes import as_volume as as_volume
    from anamode.core.io.volumes import read_volume as read_volume
    from anamode.core.io.volumes import to_nibabel as to_nibabel
    from anamode.core.io.volumes import write_volume as write_volume
    from anamode.core.io.volumes import write_volumes as write_volumes
    from anamode.core.mesh import Mesh as Mesh
    from anamode.core.mesh.isosurface import surface as surface
    from anamode.core.phantom.femurs import Femurs as Femurs
    from anamode.core.phantom.femurs import phantom_femurs as phantom_femurs
    from anamode.core.phantom.scans import phantom_brain as phantom_brain
    from anamode.core.phantom.scans import phantom_head as phantom_head
    from anamode.core.report.figures import show as show
    from anamode.core.report.figures import write_picture as write_picture
    from anamode.core.resources import set_thread_count as set_thread_count
    from anamode.core.shape.clustering import Clusters as Clusters
    from anamode.core.shape.clustering import Hierarchy as Hierarchy
    from anamode.core.shape.clustering import hierarchy as hierarchy
    from anamode.core.shape.clustering.field import Field as Field
    from anamode.core.shape.comparison import Comparison as Comparison
    from anamode.core.shape.comparison import compare_modes as compare_modes
    from anamode.core.shape.correspondence import correspond as correspond
    from anamode.core.shape.correspondence.assessment import Fit as Fit
    from anamode.core.shape.correspondence.reconstruction import reconstruct as reconstruct
    from anamode.core.shape.correspondence.transfer import transfer_landmarks as transfer_landmarks
    from anamode.core.shape.description import describe_modes as describe_modes
    from anamode.core.shape.fitting import fit_local as fit_local
    from anamode.core.shape.fitting import fit_pca as fit_pca
    from anamode.core.shape.fitting import fit_pfa as fit_pfa
    from anamode.core.shape.landmarks import Landmarks as Landmarks
    from anamode.core.shape.model import ShapeModel as ShapeModel
    from anamode.core.shape.model import project as project
    from anamode.core.shape.population import Aligned as Aligned
    from anamode.core.shape.population import Population as Population
    from anamode.core.shape.population import aligned as aligned
    from anamode.core.shape.statistics.effect import Effect as Effect
    from anamode.core.shape.statistics.evaluation import Evaluation as Evaluation
    from anamode.core.shape.statistics.evaluation import evaluate as evaluate
    from anamode.core.shape.statistics.groups import Difference as Difference
    from anamode.core.shape.statistics.groups import compare_groups as compare_groups
    from anamode.core.shape.statistics.regression import Regression as Regression
    from anamode.core.shape.statistics.regression import regress as regress
    from anamode.core.shape.transformer import ShapeModes as ShapeModes
    from anamode.core.tissue.atlas.result import Segmentation as Segmentation
    from anamode.core.tissue.classification import classify_tissue as classify_tissue
    from anamode.core.tissue.overlap import tao as tao
    from anamode.core.tissue.settings import Settings as Settings
    from anamode.core.tissue.tissue_map import TissueMap as TissueMap
    from anamode.core.workflows.bids_group import summarise_bids as summarise_bids
    from anamode.core.workflows.bids_participants import segment_bids as segment_bids
    from anamode.core.workflows.comparison import write_comparison as write_comparison
    from anamode.core.workflows.heads import segment as segment

_EXPORTS = {
    "errors": "AnamodeError AnamodeWarning",
    "image.volume": "Volume",
    "io.atlas": "read_atlas",
    "io.describe": "describe",
    "io.effects": "write_difference write_regression",
    "io.landmarks": "read_landmarks read_specimens write_landmarks",
    "io.meshes": "as_mesh read_mesh read_meshes write_mesh write_meshes",
    "io.models": "read_field read_model write_clusters write_field write_model",
    "io.outputs": "together",
    "io.population": "read_population read_sliders write_aligned",
    "io.subjects": "read_subjects",
    "io.volumes": "as_volume read_volume to_nibabel write_volume write_volumes",
    "mesh": "Mesh",
    "mesh.isosurface": "surface",
    "phantom.femurs": "Femurs phantom_femurs",
    "phantom.scans": "phantom_brain phantom_head",
    "report.figures": "show write_picture",
    "resources": "set_thread_count",
    "shape.clustering": "Clusters Hierarchy hierarchy",
    "shape.clustering.field": "Field",
    "shape.comparison": "Comparison compare_modes",
    "shape.correspondence": "correspond",
    "shape.correspondence.assessment": "Fit",
    "shape.correspondence.reconstruction": "reconstruct",
    "shape.correspondence.transfer": "transfer_landmarks",
    "shape.description": "describe_modes",
    "shape.fitting": "fit_local fit_pca fit_pfa",
    "shape.landmarks": "Landmarks",
    "shape.model": "ShapeModel project",
    "shape.population": "Aligned Population aligned",
    "shape.statistics.effect": "Effect",
    "shape.statistics.evaluation": "Evaluation evaluate",
    "shape.statistics.groups": "Difference compare_groups",
    "shape.statistics.regression": "Regression regress",
    "shape.transformer": "ShapeModes",
    "tissue.atlas.result": "Segmentation",
    "tissue.classification": "classify_tissue",
    "tissue.overlap": "tao",
    "tissue.settings": "Settings",
    "tissue.tissue_map": "TissueMap",
    "workflows.bids_group": "summarise_bids",
    "workflows.bids_participants": "segment_bids",
    "workflows.comparison": "write_comparison",
    "workflows.heads": "segment",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:  # so that a misspelt name is a type error
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'anamode' has no attribute {name!r}")
        return getattr(import_module(f"anamode.core.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
