"""The extractors by name. The networks among them are settings of one class."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from imgfeat.extractors.base import require_choice
from imgfeat.extractors.diabolo import Diabolo
from imgfeat.extractors.estimator import Extractor
from imgfeat.extractors.linear import ICA, PCA, Fisher
from imgfeat.extractors.sammon import Sammon
from imgfeat.extractors.som import SelfOrganisingMap

#: ``Diabolo`` options for training as the thesis does; give its targets and layer sizes as well.
THESIS_TRAINING: Mapping[str, Any] = MappingProxyType(
    {
        "activation": "tanh",
        "standardise": False,
        "optimiser": "adaptive",
        "steps": 5000,
        "rate": 0.01,
        "patience": 100,
        "unlabelled_share": None,
    }
)

_PAPERS = {"activation": "tanh", "standardise": False, "input_noise": 0.0}
_UNSUPERVISED = {**_PAPERS, "targets": "inputs", "start": "pca"}
_SUPERVISED = {**_PAPERS, "targets": "J1", "unlabelled_share": 0.0}
_NO_HIDDEN_LAYERS = {"encoder": (), "decoder": ()}
_DIABOLOS: dict[str, dict[str, Any]] = {
    "diabolo": {},
    "linear-diabolo": {**_UNSUPERVISED, **_NO_HIDDEN_LAYERS, "start": "random"},
    "nlpca": _UNSUPERVISED,
    "nlfld": _SUPERVISED,
    "linear-extraction": {**_SUPERVISED, "encoder": ()},
    "direct": {**_PAPERS, "targets": "classes"},
    "mlp": {
        **_NO_HIDDEN_LAYERS,
        "bottleneck": "logistic",
        "targets": "classes",
        "start": "random",
        "input_noise": 0.0,
        "rate": 0.03,
    },
}


def extractor_named(name: str, dimensions: int, seed: int = 0) -> Extractor:
    """Make an unfitted extractor; ``set_params`` changes any of its options.

    Parameters
    ----------
    name
        One of ``EXTRACTORS``.
    dimensions
        The number of features to extract.
    seed
        Its ``random_state``, if it has one.

    Returns
    -------
    Extractor
    """
    known = {key: Diabolo(dimensions, random_state=seed, **own) for key, own in _DIABOLOS.items()}
    extractors: dict[str, Extractor] = known | {
        "pca": PCA(dimensions),
        "fisher": Fisher(dimensions),
        "ica": ICA(dimensions, random_state=seed),
        "sammon": Sammon(dimensions, random_state=seed),
        "som": SelfOrganisingMap(dimensions, random_state=seed),
    }
    require_choice("extractor", name, list(extractors))
    return extractors[name]
