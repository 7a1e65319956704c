import errno
import io
import shutil
import tarfile
import zipfile

import pytest
from data.readers.samples import ROWS, contents, expected, png, put, read_quietly, tree

from causal_jax.data.readers import archives, read
from causal_jax.errors import InputError, StorageError

FILES = {path: png(path) for path, _, _ in ROWS}


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def tarred(path, files, links=(), kind=tarfile.SYMTYPE):
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as archive:
        for name, target in links:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


BOTH = pytest.mark.parametrize(("pack", "name"), [(zipped, "a.zip"), (tarred, "a.tgz")])


def kept(cache):
    return [path for path in cache.rglob("*") if not path.is_dir()]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_like_its_folder(tmp_path, kind):
    put(tree(tmp_path / "in/photos").parent / "__MACOSX/photos/._north")
    data = read_quietly(shutil.make_archive(tmp_path / "sites", kind, tmp_path / "in"))
    assert (contents(data), data.name) == (expected(), "sites")
    assert data.paths.tolist() == list(FILES)


def test_it_is_unpacked_once_and_again_when_it_changes(tmp_path):
    path = zipped(tmp_path / "a.zip", FILES)
    first = read(path).inputs.files[0].stat().st_ino
    assert read(path).inputs.files[0].stat().st_ino == first
    assert len(read(zipped(path, FILES | {"north/cat/2.png": png("")}))) == len(FILES) + 1


def test_zips_from_windows_and_macos(tmp_path):
    path = zipped(tmp_path / "a.zip", {"x\\cafXX\\0.png": png(""), "y\\tea\\0.png": png("")})
    put(path, path.read_bytes().replace(b"cafXX", "café".encode()))
    assert read_quietly(path).classes == ("café", "tea")


def test_a_manifest_inside(tmp_path):
    manifest = "path,label,domain\n" + "\n".join(
        f"{n}.png,{y},{d}" for n, (_, y, d) in enumerate(ROWS)
    )
    files = {f"set/images/{n}.png": content for n, content in enumerate(FILES.values())}
    path = zipped(tmp_path / "a.zip", files | {"set/labels.csv": manifest})
    assert contents(read_quietly(path)) == expected()


@BOTH
@pytest.mark.parametrize(
    "escape", ["../out.png", "a/../../out.png", "..\\out.png", "C:/out.png", "/"]
)
def test_no_name_leads_outside(tmp_path, private_cache, pack, name, escape):
    escape = str(tmp_path / "out.png") if escape == "/" else escape
    with pytest.raises(InputError, match="leads outside"):
        read(pack(tmp_path / name, FILES | {escape: b"x"}))
    assert not kept(private_cache)
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
@pytest.mark.parametrize("relative", [False, True])
def test_no_link_leads_outside(tmp_path, private_cache, kind, relative):
    links = [("door", ".." if relative else str(tmp_path))]
    with pytest.raises(InputError, match="'door', which is no file, nor a link to one"):
        read(tarred(tmp_path / "a.tar", {"door/out.png": b"x"}, links, kind))
    assert not kept(private_cache)
    assert not (tmp_path / "out.png").exists()


def test_links_inside_become_copies(tmp_path, private_cache):
    links = [("north/cat/2.png", "../../south/cat/0.png")]
    data = read_quietly(tarred(tmp_path / "a.tar", FILES, links))
    assert data.counts().tolist() == [[3, 2, 2], [2, 2, 2]]
    assert not any(path.is_symlink() for path in private_cache.rglob("*"))


@pytest.mark.parametrize("target", ["..", "absent.png", "2.png"])
def test_links_that_lead_nowhere(tmp_path, target):
    with pytest.raises(InputError, match="no file, nor a link to one"):
        read(tarred(tmp_path / "a.tar", FILES, [("north/cat/2.png", target)]))


@BOTH
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_BYTES", 2**20, "unpacks to more than 1 MiB"),
        ("ALWAYS_ALLOWED", 2**20, "unpacks to more than 1 MiB"),
        ("MAX_ENTRIES", 5, "more than 5 entries"),
    ],
)
def test_limits(tmp_path, private_cache, monkeypatch, pack, name, limit, value, message):
    path = pack(tmp_path / name, FILES | {"north/cat/big.png": bytes(2**21)})
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(InputError, match=message):
        read(path)
    assert not kept(private_cache)


def test_a_huge_member_is_refused_from_its_header(tmp_path):
    info = tarfile.TarInfo("a/b/0.png")
    info.size = 2**40
    with pytest.raises(InputError, match="unpacks to more than 256 MiB"):
        read(put(tmp_path / "a.tar", info.tobuf() + bytes(1024)))


@pytest.mark.parametrize(
    ("pack", "name"), [(zipped, "a.zip"), (tarred, "a.tgz"), (tarred, "a.tar")]
)
@pytest.mark.parametrize("share", [0, 0.2, 0.45])
def test_an_archive_that_is_cut_short(tmp_path, private_cache, pack, name, share):
    whole = pack(tmp_path / name, FILES).read_bytes()
    with pytest.raises(InputError, match="cut short"):
        read(put(tmp_path / name, whole[: int(share * len(whole))]))
    assert not kept(private_cache)


def test_a_changed_byte_in_a_zip(tmp_path):
    whole = bytearray(zipped(tmp_path / "a.zip", FILES).read_bytes())
    whole[60] ^= 0xFF
    with pytest.raises(InputError, match="damaged"):
        read(put(tmp_path / "a.zip", bytes(whole)))


def test_a_web_page_saved_as_the_archive(tmp_path):
    with pytest.raises(InputError, match="is a web page"):
        read(put(tmp_path / "PACS.zip", "<!DOCTYPE html><title>Virus scan warning</title>"))


def test_two_members_of_one_name(tmp_path):
    with pytest.raises(InputError, match="two things named"):
        read(zipped(tmp_path / "a.zip", FILES | {"./north/cat/0.png": b"x"}))


def test_a_full_disk_leaves_nothing(tmp_path, private_cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = zipped(tmp_path / "a.zip", FILES)
    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(StorageError, match="disk is full"):
        read(path)
    assert not kept(private_cache)
