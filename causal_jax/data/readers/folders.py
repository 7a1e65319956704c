"""Trees whose folders name the domain, the class and sometimes the split of each image.

Splits, and folders such as `images` that only hold things, are taken out of each path first. What
is left is `<domain>/<class>` or `<class>`.
"""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from causal_jax._internal.wording import listed, some, warn
from causal_jax.data.readers import columns, files, names
from causal_jax.data.readers.examples import Annotation, Example, printable
from causal_jax.data.readers.files import Route, Tree
from causal_jax.data.readers.options import NONE, Options
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

LAYOUT = "<domain>/<class>/<image>"
REPEATS = "full"
"""A split folder of Dassl's VLCS that holds the images of the other splits again."""


MANY_FOLDERS = 5
_ONE_GROUP = re.compile(
    r"(.*[\W_])?(video|vid|clip|movie|seq|sequence|burst|track|scan|study|series|slide|patient|"
    r"subject|case)[\W_]*\d.*|.+\.(mp4|avi|mov|mkv)",
    re.IGNORECASE,
)
_UNLABELLED = re.compile(r"_*(nolabels?|unlabell?ed|unannotated|unsorted|untagged)(images|data)?")


class _Image(NamedTuple):
    """An image, the places in its `route` of the folders that name something, and its split."""

    route: Route
    naming: tuple[int, ...]
    split: str | None = None

    @property
    def names(self) -> Route:
        return tuple(self.route[place] for place in self.naming)

    def without(self, level: int) -> "_Image":
        return self._replace(naming=self.naming[:level] + self.naming[level + 1 :])


def read_tree(tree: Tree, options: Options) -> list[Example]:
    """The examples of a folder. Folders inside a class belong to that class."""
    tree = _unwrap(tree, report=True)
    images = _known_splits(_named(_without_masks(tree.images)))
    by_name = {role: options.pattern(role) for role in options.columns}
    if strangers := [r for r, found in by_name.items() if not found and options.columns[r] != NONE]:
        raise InputError(
            f"{tree.root} has no table with a column {options.columns[strangers[0]]!r}; give the "
            f"table as the data, or a pattern such as --column {strangers[0]}='{{}}_*.jpg'"
        )
    images = _labelled(images)
    levels = _levels(images, tree) if not by_name.get("label") else _levels_above_names(images)
    loose = [image.route for image in images if len(image.naming) < len(levels)]
    images = [image for image in images if len(image.naming) >= len(levels)]
    files.warn_skipped(loose, "image", "outside any class folder")
    files.warn_not_images([route for route in tree.others if len(route) > 1])
    if levels:
        _report_empty(tree, max(image.naming[len(levels) - 1] for image in images) + 1, levels)

    shown = ["/".join(image.route) for image in images]
    cells = {role: [printable(i.names[at]) for i in images] for at, role in enumerate(levels)}
    if levels and _hold_one_group_each(images, len(levels)):
        cells["group"] = ["/".join(i.names) if i.names[len(levels) :] else "" for i in images]
        options.account.append("each folder inside a class gives a group")
    cells["split"] = [image.split or "" for image in images]
    cells = {role: cells[role] for role in cells if options.columns.get(role) != NONE}
    cells |= {role: columns.from_names(shown, role, options) for role in by_name if by_name[role]}
    options.account.append(_account(tree, images[0], levels, [r for r in by_name if by_name[r]]))
    subsets = columns.subsets_of(cells.get("split", [""]), tree.root)
    rows = ({role: column[row] for role, column in cells.items()} for row in range(len(images)))
    return [
        Example(
            tree.root.joinpath(*image.route),
            path,
            Annotation(row["label"], row.get("domain", names.NO_DOMAIN), subset, row.get("group")),
        )
        for image, path, row in zip(images, shown, rows, strict=True)
        if (subset := subsets.get(row.get("split", ""))) is not None
    ]


def names_domains_and_classes(tree: Tree) -> bool:
    """Whether the folders plainly are domains: two of them hold the same two subfolders."""
    images = _named(_unwrap(tree, report=False).images)
    return _shared_names(images) > 1 and not _hold_one_group_each(images, 1)


def _unwrap(tree: Tree, *, report: bool) -> Tree:
    """Steps into a lone folder for as long as it still holds domains of classes."""
    while len({route[0] for route in tree.images if len(route) > 1}) == 1:
        top = next(route[0] for route in tree.images if len(route) > 1)
        inner = tree.inside(top)
        if 2 * sum(len(image.naming) > 1 for image in _named(inner.images)) <= len(inner.images):
            break
        if report:
            beside: list[Route] = [route for route in tree.images if len(route) == 1]
            files.warn_skipped(beside, "image", "outside any class folder")
        tree = inner
    return tree


def _without_masks(routes: Sequence[Route]) -> list[Route]:
    """Leaves out folders of masks and the like, unless one stands beside a class like `no_mask`."""
    folders = {route[:depth] for route in routes for depth in range(1, len(route))}
    rivals = {
        f[:-1] for f in folders if "mask" in f[-1].lower() and not names.holds_no_examples(f[-1])
    }
    gone = {f for f in folders if names.holds_no_examples(f[-1]) and f[:-1] not in rivals}
    files.warn_skipped(sorted(gone), "folder", "of masks or annotations")
    return [r for r in routes if not any(r[:depth] in gone for depth in range(1, len(r)))]


def _named(routes: Sequence[Route]) -> list[_Image]:
    """Takes the splits and the wrapping out of each route, a level at a time."""
    images = [
        _Image(route, tuple(at for at, step in enumerate(route[:-1]) if not names.only_holds(step)))
        for route in routes
    ]
    level = 0
    while level < 3 and (here := [image for image in images if len(image.naming) > level]):
        found = {image.names[level] for image in here}
        splits = {name for name in found if names.is_split(name) or name.lower() == REPEATS}
        if 2 * len(splits) > len(found) and splits != {REPEATS}:
            images = [
                i.without(level)._replace(split=i.split or i.names[level])
                if len(i.naming) > level
                else i
                for i in images
            ]
        elif _wraps(here, level):
            images = [image.without(level) for image in images]
        else:
            level += 1
    return images


def _wraps(images: Sequence[_Image], level: int) -> bool:
    """Whether each folder above `level` holds just one, and the classes are further down."""
    below = 1 if level else 2  # A lone folder at the top may name the one domain.
    deeper = 2 * sum(len(image.naming) > level + below for image in images) > len(images)
    folders = {image.names[: level + 1] for image in images}
    lone = len({folder[:-1] for folder in folders}) == len(folders)
    inside = {image.names[: level + 2] for image in images}
    return deeper and lone and (not level or len(inside) > len(folders))


def _known_splits(images: list[_Image]) -> list[_Image]:
    """Leaves out a folder that repeats the other splits. Alone, it is no split."""
    split = {image.names[:1] for image in images if (image.split or REPEATS).lower() != REPEATS}
    kept, repeats = [], set()
    for image in images:
        if (image.split or "").lower() != REPEATS:
            kept.append(image)
        elif image.names[:1] in split:
            repeats.add(image.route[: image.route.index(str(image.split)) + 1])
        else:
            kept.append(image._replace(split=None))
    files.warn_skipped(sorted(repeats), "folder", "taken to repeat the other splits")
    return kept


def _levels(images: Sequence[_Image], tree: Tree) -> tuple[str, ...]:
    """What the folders that remain name, from the top."""
    shallow = [image for image in images if len(image.naming) == 1]
    deep = [image for image in images if len(image.naming) > 1]
    if not shallow and not deep:
        found = "images but no class folders" if tree.images else "no images"
        others = f" (it has {some(map('/'.join, tree.others), 3)})" if tree.others else ""
        raise InputError(
            f"{tree.root} holds {found}{others}; arrange images as {LAYOUT}, give a table of "
            "their labels, or take the class from their names, as in --column label='{}_*.jpg'"
        )
    if deep and _hold_one_group_each(images, 1):
        return ("label",)
    shared, tops = _shared_names(deep), {image.names[0] for image in deep}
    classes = {image.names[0] for image in shallow}
    if not deep or (len(classes) > 1 and not shared and tops <= classes):
        if splits := sorted({i.route[0] for i in images if i.split == i.route[0] and i.naming}):
            warn(
                f"{some(splits)} are read as splits of one domain; if they are domains, rename them"
            )
        return ("label",)
    if shallow and not (shared and len(shallow) < len(deep)) and (shared or tops != classes):
        raise InputError(
            f"can't tell whether the folders in {tree.root} are domains or classes: it has both "
            f"{'/'.join(shallow[0].route)} and {'/'.join(deep[0].route)}. Arrange all images as "
            f"{LAYOUT}, or give a table of their labels"
        )
    return ("domain", "label")


def _hold_one_group_each(images: Sequence[_Image], level: int) -> bool:
    """Whether the folders at this level are videos, patients or the like, and not classes.

    They are if they are called so, or if they are many and no two parents have the same one.
    """
    folders = {image.names[: level + 1] for image in images if len(image.naming) > level}
    own, parents = [folder[-1] for folder in folders], {folder[:-1] for folder in folders}
    if len(parents) < 2 or len(folders) <= len(parents):
        return False
    are_many = len(folders) >= MANY_FOLDERS * len(parents) and len(set(own)) == len(own)
    return are_many or all(map(_ONE_GROUP.fullmatch, own))


def _labelled(images: list[_Image]) -> list[_Image]:
    """Leaves out a folder in which a tool has put the images that have no label."""
    gone = {i.names for i in images if any(map(_UNLABELLED.fullmatch, map(names.key, i.names)))}
    files.warn_skipped([i.route for i in images if i.names in gone], "image", "with no label")
    return [image for image in images if image.names not in gone]


def _levels_above_names(images: Sequence[_Image]) -> tuple[str, ...]:
    """When the file names give the class, folders can only be domains."""
    return ("domain",) if all(image.naming for image in images) else ()


def _shared_names(images: Iterable[_Image]) -> int:
    """How many names of subfolders occur in two top folders or more, as classes do in domains."""
    pairs = {image.names[:2] for image in images if len(image.naming) > 1}
    cells = {(top, names.key(below)) for top, below in pairs}
    return sum(uses > 1 for uses in collections.Counter(below for _, below in cells).values())


def _account(tree: Tree, image: _Image, levels: Sequence[str], by_name: Sequence[str]) -> str:
    roles = dict(
        zip(image.naming, (role.replace("label", "class") for role in levels), strict=False)
    )
    steps = [
        f"<{roles[at]}>" if at in roles else "<split>" if step == image.split else step
        for at, step in enumerate(image.route[:-1])
    ]
    names_give = f", and the files' names give the {listed(by_name)}" if by_name else ""
    layout = "/".join([*steps, "<image>"])
    return f"{tree.root} is read as {layout}, such as {'/'.join(image.route)}{names_give}"


def _report_empty(tree: Tree, depth: int, levels: Sequence[str]) -> None:
    depths = range(1, depth + 1)
    filled = {route[:at] for route in tree.images for at in depths if at < len(route)}
    empty = [route for route in tree.folders if len(route) in depths and route not in filled]
    below_filled = {route[1] for route in filled if len(route) == 2}
    for route in empty:
        is_domain = levels[0] == "domain" and not names.is_split(route[0])
        if is_domain and route[:1] not in filled and set(route[1:2]) & below_filled:
            raise InputError(
                f"domain {route[0]!r} in {tree.root} has no images; add some, or remove its folder"
            )
    outermost = [route for route in empty if len(route) == 1 or route[:-1] in filled]
    files.warn_skipped(outermost, "folder", "with no images")


def in_class_folders(
    tree: Tree, routes: Sequence[Route], known: Sequence[Example]
) -> list[Example]:
    """Images that no table lists, in the folders of another split that name the table's classes."""
    classes = {example.about.label for example in known}
    listed_splits = {split_of(example.path.split("/")) for example in known}
    if len({example.about.domain for example in known}) > 1 or Subset.ANY in listed_splits:
        return []
    return [
        Example(
            tree.root.joinpath(*route),
            "/".join(route),
            Annotation(label, known[0].about.domain, subset),
        )
        for route in routes
        if (subset := split_of(route)) not in (Subset.ANY, *listed_splits)
        for label in classes.intersection(route[:-1])
    ]


def split_of(route: Sequence[str]) -> Subset:
    """What the first folder that is named like a split says."""
    return next((names.subset_named(s) for s in route[:-1] if names.is_split(s)), Subset.ANY)


def unlabelled(tree: Tree) -> list[Example]:
    """Every image, for a model to classify."""
    files.warn_not_images(tree.others)
    if not tree.images:
        raise InputError(f"found no images in {tree.root}; looked for {' '.join(files.EXTENSIONS)}")
    return [Example(tree.root.joinpath(*r), "/".join(r), Annotation("")) for r in tree.images]
