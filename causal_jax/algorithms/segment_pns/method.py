"""The two-stage classifier of "Causal-Driven Feature Evaluation for Cross-Domain Image
Classification" (Cheng and Li), as written and with the two Stage I recipes that we add."""

import dataclasses
from typing import Any, ClassVar, Literal

import numpy as np

from causal_jax import pns
from causal_jax.algorithms import GradientMethod
from causal_jax.algorithms.contrastive import CACEND
from causal_jax.algorithms.erm import ERM
from causal_jax.algorithms.linear import BalancedLinear
from causal_jax.algorithms.segment_pns import representation
from causal_jax.algorithms.segment_pns.generative import CrossedViews, Reconstruction, TwoViews
from causal_jax.algorithms.segment_pns.heads import Heads, OnSegments
from causal_jax.algorithms.segment_pns.masked import MaskedHead
from causal_jax.algorithms.segment_pns.representation import Representation
from causal_jax.data import views
from causal_jax.errors import InputError
from causal_jax.segments import resolve
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.settings import log_uniform, setting, times
from causal_jax.training.setup import Setup
from causal_jax.training.workspace import Workspace

OBJECTIVES: dict[str, GradientMethod] = {
    "two-views": TwoViews(),
    "crossed-views": CrossedViews(),
    "reconstruction": Reconstruction(),
}
LATENT_HEAD_STEP_FACTOR = 5
"""A head on latents that were learned with no labels takes this many times `head_steps`."""
TOLERATED_LOSS = 0.05
"""`auto` keeps more segments while those above the gap cost this much source accuracy."""


class SegmentPNS(Method):
    """Scores the segments of a representation on the sources, keeps the best, and retrains.

    Attributes:
        keep: K*, or `auto` for the segments above the largest relative gap in the scores.
        ranking, agreement_weight: as in `pns.cross_domain`.
        segments, draws: as in `pns.estimate`.
        encoder: what trains the encoder. With `auto`, features are taken as they are, a small
            encoder is trained by `objective`, and a backbone is fine-tuned by ERM.
        objective: Stage I on images: `two-views`, `crossed-views`, or `reconstruction` (eq. 22).
        shared, warp: the segments that `two-views` ties, and how much its views bend an image.
        basis: how the features of any other encoder are cut: `aligned`, or `raw` as in the paper.
        domain_weight, shrinkage: λ and s of the aligned basis.
        learning_rate, weight_decay, cosine: for training an encoder, as for every other method.
        head_learning_rate, head_decay, head_steps: for training the heads.
        swad: whether the heads, and an encoder that learns from labels, average their weights.
    """

    keep: int | Literal["auto"] = "auto"
    ranking: Literal["worst-case", "joint"] = "worst-case"
    agreement_weight: float = setting(0.0)
    segments: int = setting(8)
    draws: int = setting(64)
    encoder: Literal["auto", "erm", "cace-nd"] = "auto"
    objective: Literal["two-views", "crossed-views", "reconstruction"] = "two-views"
    shared: tuple[int, ...] = (0, 1, 2)
    warp: float = setting(views.WARP)
    basis: Literal["aligned", "raw"] = "aligned"
    domain_weight: float = setting(1.0, log_uniform(0.3, 3))
    shrinkage: float = setting(1.0, log_uniform(0.3, 3))
    learning_rate: float = setting(1e-3, times(0.2, 5))
    weight_decay: float = setting(0.0, log_uniform(1e-6, 1e-2))
    cosine: bool = False
    head_learning_rate: float = setting(1e-2)
    head_decay: float = setting(1e-2, times(0.1, 10))
    head_steps: int = setting(300)
    swad: bool = False

    heads_type: ClassVar[type[Heads]] = Heads

    def check(self, name: str, sources: int, images: bool) -> None:
        if self.segments < 2:
            raise InputError(f"segments={self.segments} leaves nothing to select; use at least 2")
        if self.keep != "auto" and not 1 <= self.keep <= self.segments:
            raise InputError(
                f"{name} can't keep {self.keep} of {self.segments} segments; use a number from 1 "
                f"to {self.segments}, or auto"
            )

    def fit(self, workspace: Workspace) -> OnSegments:
        # Variants that differ only in what they keep share both stages up to the scores.
        shared = dataclasses.replace(self, keep="auto", ranking="worst-case", agreement_weight=0.0)
        heads = workspace.once(shared, lambda: self._heads(workspace))
        rule: dict[str, Any] = {"ranking": self.ranking, "agreement_weight": self.agreement_weight}
        order = tuple(pns.top_k(heads.bare_scores, len(heads.segments), **rule).tolist())
        k = len(pns.top_k(heads.bare_scores, self.keep, **rule))
        enough = heads.on_all.validation.mean() - TOLERATED_LOSS
        [kept] = heads.retrain([order[:k]])
        while self.keep == "auto" and k < len(order) and kept.validation.mean() < enough:
            k += 1
            [kept] = heads.retrain([order[:k]])
        return OnSegments(**vars(kept), heads=heads, **rule, order=order, k=k)

    def with_controls(self, fitted: Fitted, workspace: Workspace) -> Fitted:
        assert isinstance(fitted, OnSegments)
        [family] = fitted.heads.for_each(fitted.order, [fitted.k])
        return dataclasses.replace(fitted, controls={**family.controls, **fitted.controls})

    def unused(self, images: bool) -> tuple[str, ...]:
        of_an_encoder = ("steps", "batch_size", "learning_rate", "weight_decay", "cosine")
        return () if images or self.encoder != "auto" else of_an_encoder

    def steps_taken(self, setup: Setup) -> dict[str, int]:
        trains = setup.trains_on_images or self.encoder != "auto"
        is_generative = setup.body == "segments" and self.encoder == "auto"
        head = self.head_steps * (LATENT_HEAD_STEP_FACTOR if is_generative else 1)
        return ({"encoder": setup.steps} if trains else {}) | {"head": head}

    def without_shortcuts(self, images: bool) -> Method:
        """The kept directions are too few to avoid a shortcut, so the head reads every feature."""
        return self if images else BalancedLinear()

    def _heads(self, workspace: Workspace) -> Heads:
        vectors = self._represent(workspace)
        generative = vectors.generator is not None
        if generative or self.basis == "raw":
            cut = resolve(self.segments, vectors.width)
        else:
            options = {"domain_weight": self.domain_weight, "shrinkage": self.shrinkage}
            vectors, cut = representation.in_aligned_basis(
                workspace, vectors, segments=self.segments, **options
            )
        # Latents learned with no labels are far from linearly separable, and never overfit a head.
        method = MaskedHead(
            mask=np.ones(vectors.width),  # type: ignore[arg-type]
            head="mlp" if generative else "linear",
            learning_rate=self.head_learning_rate,
            weight_decay=0.0 if generative else self.head_decay,
            cosine=not self.swad,
            swad=self.swad,
        )
        steps = self.head_steps * (LATENT_HEAD_STEP_FACTOR if generative else 1)
        setup = Setup("identity", (), steps=steps, evaluate_every=100, standardise=False)
        log = workspace.log.of(stage="head")
        return self.heads_type(vectors, cut, method, setup, workspace.seed, self.draws, log)

    def _represent(self, workspace: Workspace) -> Representation:
        method: GradientMethod
        if self.encoder == "cace-nd":
            method = CACEND().with_settings(workspace.setup.defaults, strict=False)
        elif self.encoder == "erm" or workspace.setup.body in ("backbone", "convnet"):
            method = ERM().with_settings(workspace.setup.defaults, strict=False)
        elif workspace.sources.train.holds_images:
            method = OBJECTIVES[self.objective]
        else:
            return representation.frozen(workspace)
        names = ("learning_rate", "weight_decay", "cosine", "segments", "shared", "warp")
        settings = {name: getattr(self, name) for name in names}
        settings["swad"] = self.swad and method.supervised  # SWAD needs a validation loss.
        return representation.learned(workspace, method.with_settings(settings, strict=False))
