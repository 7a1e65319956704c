"""PACS, VLCS, Office-Home and miniDomainNet, from the user's copy or from the Hugging Face hub."""

import os
from pathlib import Path
from typing import Any

from causal_jax._internal import storage
from causal_jax.data.datasets.download import Remote, fetch, fetch_json
from causal_jax.data.images import Images
from causal_jax.data.readers import files, lists, read
from causal_jax.data.readers.examples import assemble
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import DownloadError, InputError

PACS_FILE = (
    "datasets/flwrlabs/pacs/resolve/394113073258ead631f617d2e13bb377c0715c4b"
    "/data/train-00000-of-00001.parquet"
)
PACS_CHECKSUM = "sha256:4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5"
OFFICE_HOME = "datasets/flwrlabs/office-home"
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
        source = _download_pacs() if name == "pacs" else _download_office_home()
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


def _download_pacs() -> Path:
    remote = Remote("pacs.parquet", [f"{_hub()}/{PACS_FILE}"], PACS_CHECKSUM)
    return fetch(remote, storage.cache_folder() / "downloads" / "pacs")


def _download_office_home() -> Path:
    """The first download pins the hub's revision and checksums, so later ones need no network."""
    folder = storage.cache_folder() / "downloads" / "office-home"
    record = folder / "revision.json"
    if not record.is_file():
        storage.write_json(record, {"format_version": 1, **_describe(OFFICE_HOME)})
    pinned = storage.read_json(record, newest=1)
    shards = folder / pinned["revision"][:12]
    for name, checksum in pinned["files"].items():
        url = f"{_hub()}/{OFFICE_HOME}/resolve/{pinned['revision']}/{name}"
        fetch(Remote(Path(name).name, [url], f"sha256:{checksum}"), shards)
    return shards


def _describe(repository: str) -> dict[str, object]:
    """The newest revision of a hub repository, and the SHA-256 of each of its Parquet files."""
    answer = fetch_json(f"{_hub()}/api/{repository}?blobs=true")
    try:
        shards = [file for file in answer["siblings"] if file["rfilename"].endswith(".parquet")]
        if shards and answer["sha"].isalnum():
            checksums = {file["rfilename"]: file["lfs"]["sha256"] for file in shards}
            return {"revision": answer["sha"], "files": checksums}
    except (KeyError, TypeError):
        pass
    raise DownloadError(
        f"the hub lists no Parquet files with checksums in {repository}; pass --data with your copy"
    )


def _hub() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
