"""Attention in the form that each kind of device is fastest at."""

import jax
import jax.numpy as jnp

from causal_jax._internal import devices


def attention(query: jax.Array, key: jax.Array, value: jax.Array, heads: int) -> jax.Array:
    """`softmax(query · keyᵀ / √d) · value` for each head of `[n, tokens, heads × d]`."""

    def all_heads(*parts: jax.Array) -> jax.Array:
        split = [part.reshape(*part.shape[:2], heads, -1) for part in parts]
        mixed = (_fused if _suits_cudnn(split[0]) else jax.nn.dot_product_attention)(*split)
        return mixed.reshape(query.shape).astype(jnp.promote_types(query.dtype, jnp.float32))

    def head_by_head(*parts: jax.Array) -> jax.Array:  # One head's logits fit a CPU's cache.
        split = (jnp.split(part, heads, axis=-1) for part in parts)
        return jnp.concatenate(list(map(one_head, *split)), axis=-1)

    return jax.lax.platform_dependent(
        query, key, value, cuda=all_heads, rocm=all_heads, tpu=all_heads, default=head_by_head
    )


@jax.jit
def one_head(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """Attention on `[..., tokens, d]`, normalised after the product."""
    wide = jnp.promote_types(value.dtype, jnp.float32)
    scaled = query * query.shape[-1] ** -0.5
    logits = jnp.einsum("...qd,...kd->...qk", scaled, key, preferred_element_type=wide)
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
    mixed = jnp.matmul(weights.astype(value.dtype), value, preferred_element_type=wide)
    return mixed / weights.sum(axis=-1, keepdims=True)


def _suits_cudnn(query: jax.Array) -> bool:
    """cuDNN's fused kernel needs a recent NVIDIA GPU, 16 bits, and heads of a usual size."""
    width, is_nvidia = query.shape[-1], "NVIDIA" in jax.devices()[0].device_kind
    fits = query.dtype == jnp.bfloat16 and width % 8 == 0 and width <= 128 and query.shape[1] > 1
    return fits and is_nvidia and devices.compute_dtype("auto") == "bfloat16"


@jax.custom_vjp
def _fused(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")


def _fused_for_training(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """JAX refuses the kernel's gradient for an odd number of tokens, such as DINOv2's 257.

    So a masked token is added. The mask doubles the forward time, which inference is spared.
    """
    asking, tokens = query.shape[1], key.shape[1]
    query, key, value = (
        jnp.pad(part, [(0, 0), (0, part.shape[1] % 2), (0, 0), (0, 0)])
        for part in (query, key, value)
    )
    real = jnp.broadcast_to(jnp.arange(key.shape[1]) < tokens, (query.shape[1], key.shape[1]))
    mask = real[None, None] if tokens % 2 else None
    mixed = jax.nn.dot_product_attention(query, key, value, mask=mask, implementation="cudnn")
    return mixed[:, :asking]


_fused.defvjp(lambda *parts: jax.vjp(_fused_for_training, *parts), lambda back, slope: back(slope))
