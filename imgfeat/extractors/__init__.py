"""Feature extractors for any table, as scikit-learn transformers; see docs/methods.md.

The names load at once. The rest loads on first use, since scikit-learn is slow to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imgfeat.extractors.diabolo import Diabolo as Diabolo
    from imgfeat.extractors.estimator import Extractor as Extractor
    from imgfeat.extractors.linear import ICA as ICA
    from imgfeat.extractors.linear import PCA as PCA
    from imgfeat.extractors.linear import Fisher as Fisher
    from imgfeat.extractors.named import THESIS_TRAINING as THESIS_TRAINING
    from imgfeat.extractors.named import extractor_named as extractor_named
    from imgfeat.extractors.sammon import Sammon as Sammon
    from imgfeat.extractors.som import SelfOrganisingMap as SelfOrganisingMap

EXTRACTORS = (
    "diabolo",
    "pca",
    "fisher",
    "linear-diabolo",
    "nlpca",
    "nlfld",
    "linear-extraction",
    "mlp",
    "direct",
    "sammon",
    "ica",
    "som",
)
CLASSIFIERS = ("nearest-mean", "mahalanobis", "1-nn", "knn", "perceptron")

_MODULES = {
    "Extractor": "estimator",
    "Diabolo": "diabolo",
    "ICA": "linear",
    "PCA": "linear",
    "Fisher": "linear",
    "THESIS_TRAINING": "named",
    "extractor_named": "named",
    "Sammon": "sammon",
    "SelfOrganisingMap": "som",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
