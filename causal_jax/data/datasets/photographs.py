"""PACS, VLCS, Office-Home and miniDomainNet, from the user's copy or from the Hugging Face hub."""

from pathlib import Path
from typing import Any

from causal_jax._internal import storage
from causal_jax.data.datasets.download import fetch_shards
from causal_jax.data.images import Images
from causal_jax.data.readers import files, lists, read
from causal_jax.data.readers.examples import assemble
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

PACS = "flwrlabs/pacs", "394113073258ead631f617d2e13bb377c0715c4b"
OFFICE_HOME = "flwrlabs/office-home", None
"""A repository on the hub, and its revision."""
MINI_DOMAINNET_SIZE = 96

_TO_BRING = {
    "vlcs": "DomainBed's folder (Caltech101, LabelMe, SUN09, VOC2007) or Dassl's VLCS folder",
    "mini-domainnet": "Dassl's domainnet folder, with the lists in its splits_mini",
}


def load(
    name: str, source: str | Path | None, splits: str | Path | None, **reading: Any
) -> Dataset:
    """One of the four. It is named after the domains that it turns out to have."""
    if source is None:
        if name in _TO_BRING:
            raise InputError(f"{name} has no stable download; pass --data with {_TO_BRING[name]}")
        source = fetch_shards(*(PACS if name == "pacs" else OFFICE_HOME))
    if name == "mini-domainnet":
        return _mini_domainnet(source, splits)
    return read(source, splits=splits, **reading)


def _mini_domainnet(source: str | Path, splits: str | Path | None) -> Dataset:
    """Its lists choose the images from all of DomainNet, and don't only split them."""
    folder = storage.as_path(source)
    if (
        splits
        and folder.is_dir()
        and (chosen := lists.lists_in(storage.as_path(splits), Options()))
    ):
        data = assemble(
            lists.read_lists(chosen, Options(), root=files.innermost(folder)), "mini-domainnet"
        )
    else:
        data = read(source, splits=splits)
    if {"infograph", "quickdraw"} & set(data.domain_names):
        raise InputError(f"{source} is all of DomainNet; give {_TO_BRING['mini-domainnet']}")
    if isinstance(data.inputs, Images):
        return data.with_inputs(data.inputs.resized(MINI_DOMAINNET_SIZE))
    return data
