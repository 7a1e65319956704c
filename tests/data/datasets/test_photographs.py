"""The layouts that DomainBed and Dassl leave on disk, on generated trees."""

import itertools

import pytest
from data.readers.samples import contents, expected, put, tree

from causal_jax.data.datasets import load
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError

PACS = ("art_painting", "cartoon", "photo", "sketch")
MINI = ("clipart", "painting", "real", "sketch")
pytestmark = pytest.mark.filterwarnings("error")


def generate(root, domains, classes, splits=("",)):
    rows = [
        ("/".join(filter(None, (domain, split, label, f"{n}.jpg"))), label, domain)
        for domain, split, label, n in itertools.product(domains, splits, classes, range(2))
    ]
    tree(root, [row[0] for row in rows])
    return rows


def write_list(path, rows, numbers):
    put(path, "".join(f"{image} {numbers[label]}\n" for image, label, _ in rows))


@pytest.mark.parametrize(
    ("name", "domains"),
    [
        ("pacs", PACS),
        ("vlcs", ("Caltech101", "LabelMe", "SUN09", "VOC2007")),
        ("office-home", ("Art", "Clipart", "Product", "Real World")),
        ("office-home", ("Art", "Clipart", "Product", "Real_World")),
        ("office-home", ("Art", "Clipart", "Product", "RealWorld")),
    ],
)
def test_domainbed(tmp_path, name, domains):
    rows = generate(tmp_path / "kfold", domains, ["Alarm_Clock", "dog"])
    put(tmp_path / "kfold/imagelist.txt", "\n".join(row[0] for row in rows))
    data = load(name, tmp_path)
    assert (contents(data), data.name, data.parts) == (expected(rows), name, None)


def test_dassl_pacs(tmp_path):
    rows = generate(tmp_path / "pacs/images", PACS, ["dog", "house"])
    for domain in PACS:
        mine = [row for row in rows if row[2] == domain]
        for split, chosen in [("train", mine[1:]), ("crossval", mine[:1]), ("test", mine)]:
            path = tmp_path / f"pacs/splits/{domain}_{split}_kfold.txt"
            write_list(path, chosen, {"dog": 1, "house": 2})
    for source in (tmp_path, tmp_path / "pacs", tmp_path / "pacs/splits"):
        data = load("pacs", source)
        assert (contents(data), data.name) == (expected(rows), "pacs")
        assert data.parts.tolist() == ([Subset.VALIDATION] + [Subset.TRAIN] * 3) * 4


def test_dassl_vlcs(tmp_path):
    domains, splits = ("CALTECH", "LABELME", "PASCAL", "SUN"), ("train", "crossval", "test", "full")
    rows = generate(tmp_path / "VLCS", domains, "01234", splits)
    with pytest.warns(DataWarning, match="repeat the other splits: CALTECH/full"):
        data = load("vlcs", tmp_path)
    assert (data.name, len(data)) == ("vlcs", 120)
    for split, part in zip(splits, (Subset.TRAIN, Subset.VALIDATION, Subset.TEST), strict=False):
        assert contents(data.take(data.parts == part)) == expected(r for r in rows if split in r[0])


def test_dassl_office_home(tmp_path):
    domains = ("art", "clipart", "product", "real_world")
    rows = generate(tmp_path / "office_home_dg", domains, ["Bed", "TV"], ["train", "val"])
    data = load("office-home", tmp_path / "office_home_dg")
    assert (contents(data), data.name) == (expected(rows), "office-home")
    assert (data.parts == Subset.VALIDATION).tolist() == ["/val/" in path for path in data.paths]


def test_office_home_lists_that_are_not_in_alphabetical_order(tmp_path):
    domains = ("Art", "Clipart", "Product", "Real World")
    rows = generate(tmp_path / "images", domains, ["Bed", "Drill", "TV"])
    for domain in domains:
        mine = [row for row in rows if row[2] == domain]
        write_list(tmp_path / f"lists/{domain}.txt", mine, {"Drill": 0, "TV": 1, "Bed": 2})
    assert contents(load("office-home", tmp_path / "lists")) == expected(rows)


def test_mini_domainnet_is_what_its_lists_name(tmp_path):
    root = tmp_path / "domainnet"
    rows = generate(root, (*MINI, "infograph", "quickdraw"), ["axe", "train", "zebra"])
    with pytest.raises(InputError, match="all of DomainNet"):
        load("mini-domainnet", root)
    chosen = [row for row in rows if row[2] in MINI and row[1] != "axe"]
    for domain, (number, split) in itertools.product(MINI, enumerate(["train", "test"])):
        mine = [row for row in chosen if row[2] == domain][number::2]
        write_list(tmp_path / f"lists/{domain}_{split}.txt", mine, {"train": 0, "zebra": 1})
    apart = load("mini-domainnet", root, splits=tmp_path / "lists")
    (tmp_path / "lists").rename(root / "splits_mini")
    with pytest.warns(DataWarning, match="only the images listed"):
        inside = load("mini-domainnet", root)
    for data in (apart, inside):
        assert (contents(data), data.name) == (expected(chosen), "mini-domainnet")
        assert data.inputs.shape == (16, 96, 96, 3)
        assert data.parts.tolist() == [Subset.TRAIN, Subset.TEST] * 8


@pytest.mark.parametrize(
    ("name", "message"),
    [("vlcs", "no stable download"), ("mini-domainnet", "splits_mini"), ("PACS", "mean 'pacs'")],
)
def test_what_cannot_be_loaded(name, message):
    with pytest.raises(InputError, match=message):
        load(name)
