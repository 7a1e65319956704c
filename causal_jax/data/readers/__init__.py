"""Readers for data as people keep it. Each gives one `Dataset`, and none decodes an image."""

from causal_jax.data.readers.dispatch import Data, read
from causal_jax.data.readers.files import find_images
from causal_jax.data.readers.options import Columns

__all__ = ["Columns", "Data", "find_images", "read"]
