"""The names of the files in a run folder."""

MODEL, SEEN = "model.safetensors", "seen.npz"
SUMMARY, EXAMPLES = "summary.json", "examples.parquet"
SCORES, GALLERY = "scores.npz", "gallery.npz"
SWEEP, ROWS, PAGE = "sweep.json", "results.jsonl", "report.html"
CHECKPOINTS, COMPARISON = "checkpoints", "comparison.json"
LABELS = "labels"
MENDED, BEFORE = "model", "before"
"""The folders of a repair."""

AUDIT = (SUMMARY, EXAMPLES, SCORES, GALLERY)
TABLES = ("tables.md", "tables.tex", "tables.csv")
_CHARTS = ("scores", "ranking", "accuracy-against-k")
_PICTURES = ("swaps", "averages-source", "averages-leave-one-source-out", "averages-oracle")
REPORT = (
    PAGE,
    *(f"figures/{name}.svg" for name in _CHARTS),
    *(f"figures/{name}.png" for name in _PICTURES),
)
ANY_REPORT = (*REPORT, *(f"figures/{name}.png" for name in _CHARTS))
"""What new results outdate. A run of format 1 or 2 has its charts as PNG files."""
