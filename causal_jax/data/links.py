"""Numbering rows by what they share, directly or through a chain of others."""

import numpy as np


def first_alike(keys: np.ndarray) -> np.ndarray:
    """For each row, the first with the same key.

    >>> first_alike(np.array(["b", "a", "b"])).tolist()
    [0, 1, 0]
    """
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first[which]


def namesakes(keys: np.ndarray) -> np.ndarray:
    """For each row, the first with the same key. An empty key is shared with none."""
    return np.where(np.char.str_len(keys) == 0, np.arange(len(keys)), first_alike(keys))


def first_linked(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first that a chain of `pairs` `[2, links]` leads to."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    return first_alike(csgraph.connected_components(links, directed=False)[1])
