"""A table whose other columns are in files of their own, as text or as CSV, as CelebA's are."""

from pathlib import Path

from causal_jax._internal.wording import warn
from causal_jax.data.readers import tables
from causal_jax.data.readers.cells import Table
from causal_jax.data.readers.files import Tree, is_image
from causal_jax.data.readers.known import KNOWN
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.table_rows import ImageTable
from causal_jax.data.readers.text import read_text
from causal_jax.errors import InputError


def manifest_in(tree: Tree, options: Options) -> ImageTable | None:
    """Those of the listed images that the folder holds, if it has such a table."""
    beside = {path.stem.lower(): path for path in reversed(tree.named(".txt", ".csv"))}
    if not (dataset := next((each for each in KNOWN if each.table in beside), None)):
        return None
    source, routes = beside[dataset.table], {Path(r[-1]).stem: r for r in tree.images}
    header, rows = _lines(source, options)
    if not (here := [name for name in rows if name in routes]):
        raise InputError(f"{tree.root} has none of the images in {source.name}; put them beside it")
    if len(here) < len(rows):
        warn(f"{tree.root} has {len(here):,} of the {len(rows):,} images in {source.name}")
    header = header[-len(next(iter(rows.values()))) :]
    if ragged := [name for name in here if len(rows[name]) != len(header)]:
        raise InputError(f"the row of {ragged[0]} in {source} is damaged; download the list again")
    cells = {
        column: [rows[name][at].replace("-1", "0") for name in here]
        for at, column in enumerate(header)
    }
    for stem in dataset.more_columns.keys() & beside.keys():
        column, more = dataset.more_columns[stem], _lines(beside[stem], options)[1]
        if len({*(values := [more.get(name, [""])[-1] for name in here])}) > 1 or column != "split":
            cells[column] = values
    table = Table(source, list(cells), list(cells.values()), [f"{n} in {source}" for n in here])
    return ImageTable(table, *tree.listing([routes[name] for name in here]))


def _lines(file: Path, options: Options) -> tuple[list[str], dict[str, list[str]]]:
    """The header, and each image's other cells by its name without the extension."""
    if file.suffix.lower() == ".txt":
        lines = list(map(str.split, read_text(file, options.encoding).splitlines()))
    else:
        table = tables.read_table(file, Options({"path": "image_id"}, options.encoding))
        columns = [[name, *table.text(at)] for at, name in enumerate(table.header)]
        lines = list(
            map(list, zip(*sorted(columns, key=lambda c: not is_image(c[-1])), strict=True))
        )
    lines = [line for line in lines if line[1:]]
    return next(iter(lines), []), {Path(n).stem: rest for n, *rest in lines if is_image(n)}
