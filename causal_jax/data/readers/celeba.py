"""CelebA's own lists, as text or as CSV: its attributes, its splits and its people."""

from pathlib import Path

from causal_jax._internal.wording import warn
from causal_jax.data.readers import manifests, tables
from causal_jax.data.readers.columns import Table
from causal_jax.data.readers.examples import Example
from causal_jax.data.readers.files import Tree, is_image
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.text import read_text
from causal_jax.errors import InputError

ATTRIBUTES = "list_attr_celeba"
_MORE = {"list_eval_partition": "split", "identity_celeba": "person_id"}


def list_in(tree: Tree, stem: str = ATTRIBUTES) -> Path | None:
    return next((path for path in tree.named(".txt", ".csv") if path.stem.lower() == stem), None)


def read_celeba(tree: Tree, options: Options) -> list[Example]:
    """Those of the listed faces that the folder holds."""
    source, files = list_in(tree), {r[-1].rpartition(".")[0]: r for r in tree.images}
    assert source is not None
    header, *rows = [line for line in _lines(source, options) if line[1:]] or [[]]
    if not (here := [row for row in rows if _name(row) in files]):
        raise InputError(f"{tree.root} has none of the images in {source.name}; put them beside it")
    if len(here) < len(rows):
        warn(f"{tree.root} has {len(here):,} of the {len(rows):,} images in {source.name}")
    if ragged := [row[0] for row in here if len(row) != len(rows[0])]:
        raise InputError(f"the row of {ragged[0]} in {source} is damaged; download the list again")
    cells: dict[str, list[object]] = {"path": [row[0] for row in here]}
    for at, name in enumerate(header[1 - len(rows[0]) :], 1):
        cells[name] = ["0" if row[at] == "-1" else row[at] for row in here]
    for stem, name in _MORE.items():
        if other := list_in(tree, stem):
            known = {_name(line): line[-1] for line in _lines(other, options)}
            if name != "split" or len({known.get(_name(row)) for row in here}) > 1:
                cells[name] = [known.get(_name(row)) for row in here]
    table = Table(source, list(cells), list(cells.values()), [f"{r[0]} in {source}" for r in here])
    images = [tree.root.joinpath(*files[_name(row)]) for row in here]
    return manifests.examples_in([manifests.Manifest(source, table, 0, images)], tree.root, options)


def _lines(file: Path, options: Options) -> list[list[str]]:
    """The header, if there is one, and the rows. Each starts with its image."""
    if file.suffix.lower() == ".txt":
        return [
            line.split() for line in read_text(file, options.encoding).splitlines() if line.strip()
        ]
    table = tables.read_table(file, Options({"path": "image_id"}, options.encoding))
    columns = [[name, *table.text(at)] for at, name in enumerate(table.header)]
    columns.sort(key=lambda cells: not is_image(cells[-1]))
    return list(map(list, zip(*columns, strict=True)))


def _name(row: list[str]) -> str:
    return row[0].rpartition(".")[0]
