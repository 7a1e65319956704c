"""The report of a run, as the output of a notebook's cell."""

import dataclasses
import html
from pathlib import Path

from causal_jax._internal import notebook
from causal_jax.report import clinical, page, writing
from causal_jax.results.result import Result

FRAME = (
    '<iframe title="The report" sandbox="allow-scripts allow-downloads" allow="clipboard-write" '
    'style="width: 100%; height: 48rem; border: 1px solid #8888; resize: vertical" '
    'srcdoc="{}"></iframe>'
)
"""The page gets no access to the notebook around it."""


def framed(run: Result | Path) -> str:
    """The page of a result or of its folder. Its advice is in Python, and names no folder."""
    result = run.with_thumbnails() if isinstance(run, Result) else Result.load(run)
    if result.summary.labels:
        table = clinical.labels_table(result.summary)
        return notebook.card(table.title, table.header, table.rows, *table.notes)
    result = dataclasses.replace(result, summary=result.summary.replace(command=None))
    text = page.model_page(result, dict(writing.model_figures(result)), "", images=True)
    # Without this base, a link within the page would lead to the notebook's own address.
    return FRAME.format(html.escape(text.replace("<head>", '<head><base href="about:srcdoc">', 1)))
