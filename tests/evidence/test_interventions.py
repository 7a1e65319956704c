"""The audit, of models that are plain functions of the pixels, so that their reliance is known."""

import dataclasses

import numpy as np
import pytest
import synthetic

from causal_jax.evidence.audit import AuditedModel, Suspects, audit_of
from causal_jax.evidence.cases import Status
from causal_jax.evidence.examples import Examples
from causal_jax.suspects import Context
from causal_jax.suspects.column import Column
from causal_jax.suspects.mark import Mark
from causal_jax.suspects.statistic import Statistic

DATA = synthetic.stamped(1.0, each=60, signal=60)


def reads_the_stamp(images):
    return np.where((images == 255).all(axis=3).sum(axis=(1, 2)) > 20, 3.0, -3.0)


def reads_the_tint(images):
    return np.median(images[..., 1] - images[..., 0].astype(float), axis=(1, 2)) / 10 - 3


def audited(score, suspects, data=DATA, scale=1.0, **more):
    def ask(images, _=None):
        return Examples.of_logits(images, np.outer(scale * score(images.inputs), [0, 1]))

    model = AuditedModel(ask(data), lambda *given: ask(*given).probabilities, **more)
    return audit_of(model, suspects, 0)


@pytest.fixture
def mark():
    return next(Mark.find(Context(DATA)))


@pytest.mark.parametrize("scale", [1.0, 1e-3])
def test_with_no_counter_example_a_model_that_reads_the_stamp_has_a_shortcut(mark, scale):
    [found] = audited(reads_the_stamp, Suspects([mark]), scale=scale).findings
    effect = found.case.effect
    assert found.state == Status.SHORTCUT and not found.case.link.conflicts.any()
    assert (effect.swapped.value, effect.control.value) == pytest.approx((0, 1), abs=0.1)
    assert (effect.sf.value, effect.nc.value, effect.pns.value) == pytest.approx((0, 0, 1), abs=0.1)


def test_a_model_that_reads_the_cause_is_cleared_of_the_same_stamp(mark):
    [found] = audited(reads_the_tint, Suspects([mark])).findings
    assert found.state == Status.CLEARED and found.case.effect.pns.value < 0.1


def test_an_unsure_model_that_the_stamp_sometimes_tips_is_not_cleared(mark):
    def tipped_in_close_cases(images):
        close = images[:, :, :, 2].astype(int).mean(axis=(1, 2)).argsort().argsort() % 8 == 0
        return np.sign(np.where(close, reads_the_stamp(images), reads_the_tint(images)))

    [found] = audited(tipped_in_close_cases, Suspects([mark]), scale=1e-3).findings
    effect = found.case.effect
    assert effect.drop.value < 0.01 < 0.05 < effect.control.value - effect.swapped.value
    assert found.state == Status.QUESTION


def test_what_the_model_relies_on_is_only_a_question_until_there_is_a_reason():
    colour = Statistic("colour", data := synthetic.stamped(0.5, each=60, signal=60))
    states = [
        audited(reads_the_tint, suspects, data).findings[0].state
        for suspects in (
            Suspects([colour]),
            Suspects(ignored=[colour]),
            Suspects(accepted=[colour]),
        )
    ]
    assert states == [Status.QUESTION, Status.SHORTCUT, Status.ACCEPTED]


def test_only_what_the_user_ignores_is_put_down_to_them():
    colour = Statistic("colour", data := synthetic.stamped(0.5, each=60, signal=60))
    [asked] = audited(reads_the_tint, Suspects(ignored=[colour]), data).findings
    [unasked] = audited(reads_the_tint, Suspects(ignored=[colour], unasked=[colour]), data).findings
    assert "you said" in asked.reason and "you said" not in unasked.reason
    assert asked.state == unasked.state == Status.SHORTCUT


def test_a_model_from_elsewhere_is_caught_where_the_stamp_tells_nothing(mark):
    fair = synthetic.stamped(0.5, each=60, seed=1)
    assert audited(reads_the_stamp, Suspects([mark]), fair, is_foreign=True).verdict == "shortcut"


def test_a_suspect_that_never_varies_is_cleared():
    data = dataclasses.replace(DATA, columns={"ward": np.full(len(DATA), "north")})
    suspects = Suspects([Column("ward", Context(data)), Statistic("size", data)])
    found = audited(reads_the_tint, suspects, data).findings
    assert [each.state for each in found] == [Status.CLEARED] * 2
