"""The names of the files in a run folder."""

MODEL, SEEN = "model.safetensors", "seen.npz"
SUMMARY, EXAMPLES = "summary.json", "examples.parquet"
SCORES, GALLERY = "scores.npz", "gallery.npz"
SWEEP, ROWS, PAGE = "sweep.json", "results.jsonl", "report.html"
CHECKPOINTS, COMPARISON = "checkpoints", "comparison.json"
TRAINING, TENSORBOARD = "training.jsonl", "tensorboard"
LABELS, REVIEW = "labels", "review.json"
MENDED, BEFORE = "model", "before"
"""The folders of a repair."""

AUDIT = (SUMMARY, EXAMPLES, SCORES, GALLERY, REVIEW)
TABLES = ("tables.md", "tables.tex", "tables.csv")
_RULES = ("source", "leave-one-source-out", "oracle", "oracle-checkpoint")
_CHARTS = ("scores", "ranking", "accuracy-against-k", *(f"averages-{rule}" for rule in _RULES))
REPORT = (PAGE, *(f"figures/{name}.svg" for name in _CHARTS), "figures/swaps.png")
ANY_REPORT = (*REPORT, *(f"figures/{name}.png" for name in _CHARTS))
"""What new results outdate. A run of an earlier format has its charts as PNG files."""
