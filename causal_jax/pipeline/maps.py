from causal_jax.audit.maps import activation_maps, has_maps  # noqa: F401
