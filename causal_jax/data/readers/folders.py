"""Trees whose folders name the domain, the class and sometimes the split of each image.

Splits, and folders such as `images` that only hold things, are taken out of each path first. What
is left is `<domain>/<class>` or `<class>`.
"""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from causal_jax._internal.wording import count, some, warn
from causal_jax.data.readers import files, names, tags
from causal_jax.data.readers.examples import numbered, printable, subsets_of
from causal_jax.data.readers.files import Route, Tree
from causal_jax.data.readers.known import KNOWN
from causal_jax.data.readers.options import NONE, Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

LAYOUT = "<domain>/<class>/<image>"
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


def read_tree(tree: Tree, options: Options) -> Dataset:
    """The examples of a folder. Folders inside a class belong to that class."""
    if not options.labelled:
        files.warn_not_images(tree.others)
        if not tree.images:
            raise files.no_images_in(tree.root)
        return numbered(*tree.listing(tree.images), {})
    tree = _unwrap(tree, report=True)
    images = _named(_of_examples(tree.images))
    chosen = [role for role, name in options.columns.items() if name != NONE]
    if strangers := [role for role in chosen if not options.is_from_the_files(role)]:
        raise InputError(
            f"{tree.root} has no table with a column {options.columns[strangers[0]]!r}; give the "
            f"table as the data, or a pattern such as --column {strangers[0]}='{{}}_*.jpg'"
        )
    if "label" in chosen and images:  # The files give the class, so folders can only be domains.
        has_domains = options.pattern("label") and all(image.naming for image in images)
        levels: tuple[str, ...] = ("domain",) if has_domains else ()
    else:
        levels = _levels(images, tree)
    loose = [image.route for image in images if len(image.naming) < len(levels)]
    images = [image for image in images if len(image.naming) >= len(levels)]
    files.warn_skipped(loose, "image", "outside any class folder")
    files.warn_not_images([route for route in tree.others if len(route) > 1])
    options.account.append(_account(tree, images[0], levels))
    roles = {role: [printable(i.names[at]) for i in images] for at, role in enumerate(levels)}
    if levels:
        _report_empty(tree, max(image.naming[len(levels) - 1] for image in images) + 1, levels)
    if levels and _hold_one_group_each(images, len(levels)):
        roles["group"] = ["/".join(i.names) if i.names[len(levels) :] else "" for i in images]
        options.account.append("each folder inside a class gives a group")
    roles["split"] = [image.split or "" for image in images]
    inputs, paths = tree.listing([image.route for image in images])
    roles = {role: roles[role] for role in roles if options.columns.get(role) != NONE}
    roles |= {role: tags.from_the_files(role, inputs, paths, options) for role in chosen}
    return numbered(inputs, paths, roles, subsets_of(roles.pop("split", [""]), tree.root))


def are_domains(tree: Tree) -> bool:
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


def _of_examples(routes: list[Route]) -> list[Route]:
    """Leaves out the folders of masks and the like, of unlabelled images, and of repeats."""
    folders = {route[:depth] for route in routes for depth in range(1, len(route))}
    masks = {folder for folder in folders if names.holds_no_examples(folder[-1])}
    # Beside a class such as `no_mask`, `masks` is a class too.
    with_classes = {folder[:-1] for folder in folders - masks if "mask" in folder[-1].lower()}
    with_splits = {folder[:-1] for folder in folders if names.is_split(folder[-1])}
    repeats = {each.repeats for each in KNOWN}
    for why, gone in {
        "of masks or annotations": {f for f in masks if f[:-1] not in with_classes},
        "with no label": {f for f in folders if _UNLABELLED.fullmatch(names.key(f[-1]))},
        "taken to repeat the other splits": {
            f for f in folders if f[-1].lower() in repeats and f[:-1] in with_splits
        },
    }.items():
        if gone:
            before, routes = len(routes), [r for r in routes if not files.is_within(r, gone)]
            where = some(map("/".join, sorted(gone)))
            warn(f"skipped {count(before - len(routes), 'image')} {why}: {where}")
    return routes


def _named(routes: Sequence[Route]) -> list[_Image]:
    """Takes the splits and the wrapping out of each route, a level at a time."""
    images = [
        _Image(route, tuple(at for at, step in enumerate(route[:-1]) if not names.only_holds(step)))
        for route in routes
    ]
    level = 0
    while level < 3 and (here := [image for image in images if len(image.naming) > level]):
        found = {image.names[level] for image in here}
        if 2 * sum(map(names.is_split, found)) > len(found):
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


def _levels(images: Sequence[_Image], tree: Tree) -> tuple[str, ...]:
    """What the folders that remain name, from the top."""
    shallow = [image for image in images if len(image.naming) == 1]
    deep = [image for image in images if len(image.naming) > 1]
    if not shallow and not deep:
        files.refuse_volumes(map("/".join, tree.others), tree.root)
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


def _shared_names(images: Iterable[_Image]) -> int:
    """How many names of subfolders occur in two top folders or more, as classes do in domains."""
    pairs = {image.names[:2] for image in images if len(image.naming) > 1}
    cells = {(top, names.key(below)) for top, below in pairs}
    return sum(uses > 1 for uses in collections.Counter(below for _, below in cells).values())


def _account(tree: Tree, image: _Image, levels: Sequence[str]) -> str:
    steps = ["<split>" if step == image.split else step for step in image.route[:-1]]
    for at, role in zip(image.naming, levels, strict=False):
        steps[at] = f"<{role.replace('label', 'class')}>"
    return (
        f"{tree.root} is read as {'/'.join([*steps, '<image>'])}, such as {'/'.join(image.route)}"
    )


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
