"""Downloads that are verified before they are kept."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from causal_jax._internal import storage
from causal_jax.errors import DownloadError

_ADVICE = "Try again, or give your own copy with --data"


class Remote(NamedTuple):
    """A file, the addresses that serve it, and its checksum as `algorithm:digest`."""

    name: str
    urls: Sequence[str]
    checksum: str


def fetch(remote: Remote, folder: Path) -> Path:
    """The verified file in `folder`, downloaded unless it is there already."""
    import pooch
    import requests

    failures = []
    for url in remote.urls:
        try:
            return Path(pooch.retrieve(url, remote.checksum, remote.name, folder))
        except requests.RequestException as error:
            failures.append(f"{url}: {error}")
        except ValueError:
            failures.append(f"{url}: it has the wrong checksum, and may be a web page")
        except OSError as error:
            raise storage.cannot_write(folder / remote.name, error) from error
    raise DownloadError(
        f"can't download {remote.name}, and nothing was kept ({'; '.join(failures)}). {_ADVICE}"
    )


def fetch_shards(repository: str, revision: str | None) -> Path:
    """The folder of a hub dataset's Parquet files. With no network, an earlier copy serves."""
    from huggingface_hub import snapshot_download

    try:
        copy = snapshot_download(
            repository, repo_type="dataset", revision=revision, allow_patterns="data/*.parquet"
        )
    except Exception as error:  # The hub's client raises its HTTP library's own errors too.
        raise DownloadError(f"can't download {repository} ({error}). {_ADVICE}") from error
    for shard in Path(copy).glob("data/*.parquet"):
        _verify(shard, repository)
    return Path(copy, "data")


def _verify(shard: Path, repository: str) -> None:
    """Deletes a shard of the hub's cache that lacks the SHA-256 which the hub stated.

    The client does not check that digest, but links the shard to a blob that is named after it.
    The blob may be a link in turn, to a store that goes by another hash.
    """
    if not shard.is_symlink():
        return
    blob = shard.parent / shard.readlink()
    if re.fullmatch("[0-9a-f]{64}", blob.name) and storage.checksum(shard) != blob.name:
        for file in (shard.resolve(), blob, shard):
            file.unlink(missing_ok=True)
        raise DownloadError(f"{shard.name} of {repository} has the wrong checksum. {_ADVICE}")
