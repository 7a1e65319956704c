"""What an audit knows of single examples, as more columns for their table."""

import dataclasses

import numpy as np

from causal_jax.evidence.audit import Audit
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.links import conflicts_in
from causal_jax.suspects.protocol import Context


def annotated(examples: Examples, audit: Audit, context: Context) -> Examples:
    """With each suspect's values and its say, and the parts and traits."""
    data, more = examples.data, dict[str, np.ndarray]()
    for case in audit.cases:
        name, link, values = case.suspect.name, case.link, case.suspect.values(data)
        is_judged = examples is audit.model.examples
        says = link.says if is_judged else np.exp(link.expert(values))
        more[f"values:{name}"] = values.astype(np.float32)
        more[f"support:{name}"] = says[np.arange(len(data)), data.labels].astype(np.float32)
        more[f"conflicts:{name}"] = link.conflicts if is_judged else conflicts_in(says, data.labels)
    if context.parts:
        more["parts"] = context.parts.of(data).reshape(len(data), -1)
    if context.traits:
        more["traits"] = context.traits(data.vectors).astype(np.float32)
    return dataclasses.replace(examples, more=more)
