"""The templates of pages and charts. All that they are given is escaped."""

import base64

import jinja2

from causal_jax._internal.wording import printable

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "percent": lambda share: "–" if share is None else f"{100 * share:.1f}",
    "png": lambda file: "data:image/png;base64," + base64.b64encode(file).decode(),
    "ranged": lambda estimate: str(estimate or "–"),
    "printable": printable,
    "shade": lambda share: (
        "" if share is None else f"background: rgb(217 115 13 / {0.7 * (1 - share):.2f})"
    ),
}
