import jax
import numpy as np
import pytest

from causal_jax import Head, Parts, pns
from causal_jax.backbones import tokens as packing
from causal_jax.errors import InputError

KEY = jax.random.key(0)


def planted(centred=True, n=60):
    """Tokens of three kinds on top of a strong pattern of places. Kind 0 is a 4 × 4 object."""
    rng = np.random.default_rng(0)
    kinds = np.tile(rng.integers(1, 3, (n, 1, 1)), (1, 8, 8))
    for image in kinds:
        top, left = rng.integers(1, 4, 2)
        image[top : top + 4, left : left + 4] = 0
        if not centred:
            image[:] = np.roll(image, rng.integers(0, 8, 2), (0, 1))
    places = 9 * rng.normal(size=(8, 8, 6))
    tokens = 4 * np.eye(6)[kinds] + places + 0.05 * rng.normal(size=(n, 8, 8, 6))
    return tokens.astype(np.float32), kinds


def test_parts_are_kinds_of_patch_and_not_places_and_the_edge_marks_the_background():
    tokens, kinds = planted()
    parts = Parts.fit(KEY, tokens, 8)
    found = np.asarray(parts.assign(tokens))
    assert sum(np.bincount(kinds[found == part]).max() for part in range(8)) > 0.95 * kinds.size
    assert parts.background[found[kinds == 0]].mean() < 0.1
    assert parts.background[found[:, 0]].all()


def test_with_no_central_object_nothing_is_presumed_to_be_background():
    assert not Parts.fit(KEY, planted(centred=False)[0], 3).background.any()


def test_shares_add_up_to_the_mean_token_and_are_segments():
    tokens, kinds = planted()
    parts = Parts.fit(KEY, tokens, 3)
    masks, shares = np.asarray(parts.masks(tokens)), np.asarray(parts.shares(tokens))
    assert (masks.sum(axis=1) == 1).all()
    np.testing.assert_allclose(shares.sum(axis=1), tokens.mean(axis=(1, 2)), atol=1e-4)
    np.testing.assert_allclose(shares[5, 1], tokens[5][masks[5, 1]].sum(axis=0) / 64, atol=1e-4)
    head, labels = Head(np.tile(np.eye(6, 2, -1), (3, 1)), np.zeros(2)), kinds[:, 0, 0] - 1
    scores = pns.estimate(
        KEY, head, shares.reshape(60, -1), labels, None, segments=parts.segments()
    )
    assert scores.segments == ("part:0", "part:1", "part:2")


def test_a_grid_too_coarse_for_parts_is_refused():
    with pytest.raises(InputError, match="larger images"):
        Parts.fit(KEY, np.zeros((9, 2, 2, 4)))


@pytest.mark.parametrize("grid", [(4, 4, 6), (16, 16, 384)])
def test_packed_tokens_take_under_seven_kilobytes_and_keep_a_patch_that_is_like_no_other(grid):
    rng = np.random.default_rng(0)
    kinds, kind = rng.normal(size=(13, grid[2])), rng.integers(12, size=(3, *grid[:2]))
    kind[:, 1, 2] = 12
    tokens = (kinds[kind] + rng.normal(0, 0.01, (3, *grid))).astype(np.float32)
    records = packing.pack(tokens)
    assert records.shape == (3, packing.record_size(grid)) and records.shape[1] < 7000
    back = np.asarray(packing.unpack(records, grid))
    assert (abs(back - tokens) <= np.ptp(tokens, axis=(1, 2), keepdims=True) / 29 + 0.06).all()
    np.testing.assert_allclose(back, packing.rounded(tokens), atol=1e-5)
