"""Trees whose folders name the domain, the class and sometimes the split of each image."""

import collections
from collections.abc import Iterable

from causal_jax._internal.wording import some, warn
from causal_jax.data.readers import files, names
from causal_jax.data.readers.examples import Example, printable
from causal_jax.data.readers.files import Route, Tree
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

LAYOUT = "<domain>/<class>/<image>"
REPEATS = "full"
"""A split folder of Dassl's VLCS that holds the images of the other splits again."""

Levels = tuple[str, ...]
"""What each level of folders names, from the top: "domain", "class" or "split"."""


def read_tree(tree: Tree) -> list[Example]:
    """The examples of a folder. Folders inside a class belong to that class."""
    tree = _unwrap(tree)
    levels = _levels(tree)
    routes = [route for route in tree.images if len(route) > len(levels)]
    loose = [route for route in tree.images if len(route) <= len(levels)]
    files.warn_skipped(loose, "image", "outside any class folder")
    files.warn_not_images([route for route in tree.others if len(route) > 1])
    _report_empty(tree, levels)
    if "split" in levels:
        routes = _without_repeats(routes, levels.index("split"))
    return [_example(tree, route, levels) for route in routes]


def names_domains_and_classes(tree: Tree) -> bool:
    """Whether the folders plainly are domains: two of them hold the same two subfolders."""
    deep = [route for route in tree.images if len(route) > 2]
    if len({route[0] for route in deep}) == 1:
        return names_domains_and_classes(tree.inside(deep[0][0]))
    deep = [tuple(step for step in route if step.lower() not in names.PARTS) for route in deep]
    return _shared_names(route for route in deep if len(route) > 2) > 1


def _example(tree: Tree, route: Route, levels: Levels) -> Example:
    named = dict(zip(levels, map(printable, route), strict=False))
    return Example(
        tree.root.joinpath(*route),
        "/".join(route),
        named["class"],
        named.get("domain", names.NO_DOMAIN),
        names.PARTS.get(named.get("split", "").lower(), Subset.ANY),
    )


def _unwrap(tree: Tree) -> Tree:
    """Steps into a lone folder for as long as it still holds domains of classes."""
    nested = [route for route in tree.images if len(route) > 1]
    if len({route[0] for route in nested}) != 1:
        return tree
    inner = tree.inside(nested[0][0])
    if not _mostly_deeper(inner.images, 2):
        return tree
    if _are_splits(inner.images, 0) and not _holds_domains(inner.images):
        return tree
    beside: list[Route] = [route for route in tree.images if len(route) == 1]
    files.warn_skipped(beside, "image", "outside any class folder")
    return _unwrap(inner)


def _levels(tree: Tree) -> Levels:
    shallow = [route for route in tree.images if len(route) == 2]
    deep = [route for route in tree.images if len(route) > 2]
    if not shallow and not deep:
        found = "images but no class folders" if tree.images else "no images"
        others = f" (it has {some(map('/'.join, tree.others), 3)})" if tree.others else ""
        raise InputError(
            f"{tree.root} holds {found}{others}; arrange images as {LAYOUT}, or give a CSV manifest"
        )
    if not deep:
        return ("class",)
    shared = _shared_names(deep)
    if shallow and not shared and {r[0] for r in deep} <= {r[0] for r in shallow}:
        if len({route[0] for route in shallow}) > 1:
            return ("class",)
    elif shallow and not (shared and len(shallow) < len(deep)):
        raise InputError(
            f"can't tell whether the folders in {tree.root} are domains or classes: it has both "
            f"{'/'.join(shallow[0])} and {'/'.join(deep[0])}. Arrange all images as {LAYOUT}, "
            "or give a CSV manifest"
        )
    if _are_splits(deep, 1):
        return ("domain", "split", "class")
    if _are_splits(deep, 0) and _holds_domains(deep):
        return ("split", "domain", "class")
    if _are_splits(deep, 0):
        tops = some(sorted({route[0] for route in deep}))
        warn(f"{tops} are read as splits of one domain; if they are domains, rename them")
        return ("split", "class")
    return ("domain", "class")


def _shared_names(routes: Iterable[Route]) -> int:
    """How many names of subfolders occur in two top folders or more, as classes do in domains."""
    cells = {(top, names.key(below)) for top, below in {route[:2] for route in routes}}
    return sum(uses > 1 for uses in collections.Counter(below for _, below in cells).values())


def _are_splits(routes: list[Route], level: int) -> bool:
    """Whether all folders at `level` are named like splits, and hold further folders."""
    inside = [route for route in routes if len(route) > level + 1]
    found = {route[level].lower() for route in inside}
    return found <= {*names.PARTS, REPEATS} and _mostly_deeper(inside, level + 2)


def _holds_domains(routes: list[Route]) -> bool:
    """Whether top folders named like splits hold domains of classes, and not just classes."""
    return _mostly_deeper(routes, 3)


def _mostly_deeper(routes: list[Route], depth: int) -> bool:
    return 2 * sum(len(route) > depth for route in routes) > len(routes)


def _without_repeats(routes: list[Route], level: int) -> list[Route]:
    split = {route[:level] for route in routes if route[level].lower() != REPEATS}
    repeats = {
        route[: level + 1]
        for route in routes
        if route[level].lower() == REPEATS and route[:level] in split
    }
    files.warn_skipped(sorted(repeats), "folder", "taken to repeat the other splits")
    return [route for route in routes if route[: level + 1] not in repeats]


def _report_empty(tree: Tree, levels: Levels) -> None:
    depths = range(1, len(levels) + 1)
    filled = {route[:depth] for route in tree.images for depth in depths if depth < len(route)}
    empty = [route for route in tree.folders if len(route) in depths and route not in filled]
    below_filled = {route[1] for route in filled if len(route) == 2}
    for route in empty:
        if levels[0] == "domain" and route[:1] not in filled and set(route[1:2]) & below_filled:
            raise InputError(
                f"domain {route[0]!r} in {tree.root} has no images; add some, or remove its folder"
            )
    outermost = [route for route in empty if len(route) == 1 or route[:-1] in filled]
    files.warn_skipped(outermost, "folder", "with no images")
