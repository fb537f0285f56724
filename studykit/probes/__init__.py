"""Measures of a model or a run. None changes the model, its mode or its gradients."""

from studykit.probes.complexity import function_frequency
from studykit.probes.features import last_features, manifold_geometry, null_space_angles
from studykit.probes.gradients import gradient_spread, sharpness
from studykit.probes.pathways import pathway_consistency, pathway_distance
from studykit.probes.relevance import relevance_map
from studykit.probes.stopping import stopping_epochs
from studykit.probes.weights import layer_movement

__all__ = [
    "function_frequency",
    "gradient_spread",
    "last_features",
    "layer_movement",
    "manifold_geometry",
    "null_space_angles",
    "pathway_consistency",
    "pathway_distance",
    "relevance_map",
    "sharpness",
    "stopping_epochs",
]
