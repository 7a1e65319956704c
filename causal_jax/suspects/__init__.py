"""Things that could be shortcuts: one protocol, a file for each kind, and the registry.

The names here are all that a kind written outside the package needs.
"""

from causal_jax.suspects.protocol import Context, Suspect, Swap
from causal_jax.suspects.registry import register

__all__ = ["Context", "Suspect", "Swap", "register"]
