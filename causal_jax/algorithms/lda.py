"""Shrinkage LDA: the closed-form classifier that selection on features has to beat."""

import numpy as np

from causal_jax.algorithms.segment_pns import representation
from causal_jax.bases import aligned
from causal_jax.models import Classifier
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.settings import log_uniform, setting
from causal_jax.training.state import Model
from causal_jax.training.workspace import Workspace


class LDA(Method):
    """Linear discriminant analysis, with `shrinkage` × I added to the covariance."""

    shrinkage: float = setting(1.0, log_uniform(0.3, 3))
    takes = "features"

    def fit(self, workspace: Workspace) -> Fitted:
        base = representation.frozen(workspace)
        moments = representation.scatter(workspace, base)
        kernel, bias = aligned.discriminant(moments, shrinkage=self.shrinkage)
        kernel, bias = kernel / moments.scale, bias - moments.mean @ kernel / moments.scale
        network = base.network.with_layers(head=Classifier.linear(kernel, bias))
        held_out = base.sources.validation
        right = (np.asarray(held_out.inputs) @ kernel + bias).argmax(axis=1) == held_out.labels
        accuracy = np.bincount(held_out.domains, right) / np.bincount(held_out.domains)
        return Fitted(network, Model(network), accuracy)
