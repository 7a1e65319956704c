"""All that the readers know of particular datasets. To teach them another, add a row."""

from collections.abc import Collection, Mapping
from typing import NamedTuple


class Known(NamedTuple):
    """How a dataset is recognised, and what is unusual in it. Names are as `names.key` gives them.

    Attributes:
        domains: all of its domains. Data that has just these is given its `name`.
        columns: some columns of its table, by which that table is recognised.
        roles: the columns of that table whose names would not suggest their role.
        file_name: each row's image, from the row's numbers, if the table has no paths.
        arrays: the names of its images and labels in an `.npz` file, with `{}` for the split.
        subset: a folder of list files, outside which no image is read.
        repeats: a folder that holds the images of the splits beside it once more.
        table: the name of a table of all its images, of which a copy may hold only some.
        more_columns: the names of the files beside that table, and the column that each holds.
    """

    name: str
    domains: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    roles: Mapping[str, str] = {}
    file_name: str = ""
    arrays: tuple[str, ...] = ()
    subset: str = ""
    repeats: str = ""
    table: str = ""
    more_columns: Mapping[str, str] = {}


KNOWN = (
    Known("pacs", ("artpainting", "cartoon", "photo", "sketch")),
    Known("vlcs", ("caltech101", "labelme", "sun09", "voc2007")),
    Known("vlcs", ("caltech", "labelme", "sun", "pascal"), repeats="full"),
    Known("office-home", ("art", "clipart", "product", "realworld")),
    Known("mini-domainnet", ("clipart", "painting", "real", "sketch"), subset="splits_mini"),
    Known("ham10000", columns=("lesionid", "dxtype", "dataset"), roles={"domain": "dataset"}),
    Known(
        "camelyon17",
        columns=("patient", "node", "xcoord", "ycoord", "tumor"),
        roles={"label": "tumor"},
        file_name="patch_patient_{patient:0>3}_node_{node}_x_{xcoord}_y_{ycoord}",
    ),
    Known(
        "celeba",
        table="list_attr_celeba",
        more_columns={"list_eval_partition": "split", "identity_celeba": "person_id"},
    ),
    Known("medmnist", arrays=("{}_images", "{}_labels")),
    Known("keras", arrays=("x_{}", "y_{}")),
)


def with_columns(keys: Collection[str]) -> Known:
    """The dataset whose table has these columns, or else one of which nothing is known."""
    return next((each for each in KNOWN if each.columns and {*each.columns} <= {*keys}), Known(""))
