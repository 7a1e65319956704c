from causal_jax.audit.ace_observer import observer  # noqa: F401
