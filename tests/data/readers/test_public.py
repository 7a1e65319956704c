"""Public datasets as they ship, patients' folders, and tables of many labels."""

import io
import json
import re
import tarfile

import numpy as np
import pytest
from PIL import Image

from causal_jax.data import readers
from causal_jax.data.readers import tasks
from causal_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def picture(path, shade=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), shade).save(path)


def labels(data):
    return dict(zip(data.paths.tolist(), np.array(data.classes)[data.labels].tolist(), strict=True))


def test_medmnist_has_its_splits_and_may_have_many_labels(tmp_path):
    many = np.random.default_rng(0).integers(0, 2, (9, 3))
    for y in (many[:, :1], many):
        pieces = {"train": slice(5), "val": slice(5, 7), "test": slice(7, 9)}
        arrays = {f"{s}_labels": y[rows] for s, rows in pieces.items()}
        arrays |= {f"{s}_images": np.zeros((9, 28, 28), "u1")[rows] for s, rows in pieces.items()}
        np.savez(tmp_path / "d.npz", **arrays)
        data = readers.read(tmp_path / "d.npz")
        assert data.parts.tolist() == [1] * 5 + [2] * 2 + [3] * 2
        last = tasks.of_label(data, "label 2") if data.tasks else data
        assert last.labels.tolist() == y[:, -1].tolist()


def test_a_folder_of_webdataset_shards_keeps_samples_of_one_name_apart(tmp_path):
    Image.new("L", (4, 4)).save(image := io.BytesIO(), "PNG")
    for shard, first in (("train-000.tar", 0), ("test-000.tar", 1)):
        with tarfile.open(tmp_path / shard, "w") as tar:
            for n in range(2):
                about = json.dumps({"site": "ab"[n]}).encode()
                members = {
                    "input.png": image.getvalue(),
                    "cls": b"%d\n" % (n ^ first),
                    "json": about,
                }
                for ending, raw in members.items():
                    (member := tarfile.TarInfo(f"{n}.{ending}")).size = len(raw)
                    tar.addfile(member, io.BytesIO(raw))
    data = readers.read(tmp_path)
    assert (
        labels(data)["test-000.tar/0.input.png"] == "1" == labels(data)["train-000.tar/1.input.png"]
    )
    assert data.domain_names == ("a", "b") and sorted(data.parts) == [1, 1, 3, 3]


def test_ham10000_becomes_a_yes_or_no_task_with_its_sources_and_lesions(tmp_path):
    rows = ["lesion_id,image_id,dx,dx_type,dataset"]
    for n, dx in enumerate(["mel", "nv", "bcc", "nv"]):
        rows.append(f"HAM_{n // 2},ISIC_{n},{dx},histo,{'ab'[n % 2]}")
        for folder in ("HAM10000_images_part_", "ham10000_images_part_"):
            picture(tmp_path / f"{folder}{n % 2 + 1}" / f"ISIC_{n}.jpg")
    (tmp_path / "HAM10000_metadata.csv").write_text("\n".join(rows))
    data = readers.read(tmp_path, columns={"positive": ["MEL", "bcc"]})
    assert list(labels(data).values()) == ["positive"] * 2 + ["negative"] * 2
    assert data.domain_names == ("a", "b") and data.groups.tolist() == [1, 0, 0, 1]
    with pytest.raises(InputError, match="melanoma"):
        readers.read(tmp_path, columns={"positive": "melanoma"})


@pytest.mark.parametrize("kind", ["txt", "csv"])
def test_celeba_has_its_attributes_splits_and_people(tmp_path, kind):
    lists = {
        "list_attr_celeba": ["Bald Male Young ", "1.jpg -1  1 1", "2.jpg  1 -1 1", "3.jpg 1 1 1"],
        "list_eval_partition": ["1.jpg 0", "2.jpg 2", "3.jpg 1"],
        "identity_CelebA": ["1.jpg 7", "2.jpg 9", "3.jpg 7"],
    }
    for name, lines in lists.items():
        top = (
            ["3"] * ("attr" in name) if kind == "txt" else ["image_id,partition"] * ("eval" in name)
        )
        if kind == "csv":
            lines = [",".join(["image_id"] * ("Bald" in line) + line.split()) for line in lines]
        (tmp_path / f"{name}.{kind}").write_text("\r\n".join(top + lines))
    for n in (1, 2):
        picture(tmp_path / "img_align_celeba" / f"{n}.jpg")
    data = readers.read(tmp_path)
    assert data.tasks == ("Bald", "Male", "Young") and data.parts.tolist() == [1, 3]
    assert data.columns["Bald"].tolist() == ["negative", "positive"]
    assert data.group_names.tolist() == ["7", "9"]
    assert list(labels(readers.read(tmp_path, columns=["label=Male"])).values()) == ["0", "1"]


@pytest.mark.parametrize("by_image", [False, True])
def test_patients_folders_are_never_classes(tmp_path, by_image):
    rows = ["Patient ID;outcome" + ";file" * by_image]
    for n in range(4):
        rows += [f"{n};{'ab'[n % 2]}" + f";{k}.png" * by_image for k in range(1 + by_image)]
        for k in range(2):
            picture(tmp_path / f"00{n}" / f"visit{k}" / f"{k}.png")
    (tmp_path / "metadata.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match=r"are patients.*--column label=NAME.*'outcome'"):
        readers.read(tmp_path)
    data = readers.read(tmp_path, columns=["label=outcome"])
    assert labels(data) == {
        f"00{n}/visit{k}/{k}.png": "ab"[n % 2] for n in range(4) for k in range(2)
    }
    assert len(set(data.groups)) == 4


def test_chexperts_blank_and_uncertain_entries_are_left_out_of_their_label_alone(tmp_path):
    cells = ["1.0,0.0,1.0", "-1.0,1.0,", ",0.0,0.0", "0.0,1.0,-1.0"]
    rows = [f"train/patient0{n}/study1/view1.jpg,Male,{own}" for n, own in enumerate(cells)]
    for row in rows:
        picture(tmp_path / row.partition(",")[0])
    with pytest.raises(InputError, match="look like patients"):
        readers.read(tmp_path)
    (tmp_path / "train.csv").write_text("\n".join(["Path,Sex,Edema,Drain,Mass", *rows]))
    data = readers.read(tmp_path)
    assert data.tasks == ("Edema", "Drain", "Mass") and len(set(data.groups)) == 4
    edema = tasks.of_label(data, "Edema")
    assert edema.labels.tolist() == [1, 0] and list(edema.columns) == ["Drain", "Mass", "Sex"]
    assert readers.read(tmp_path, columns=["labels=drain"]).tasks == ("Drain",)
    with pytest.raises(InputError, match="write 1 for yes"):
        readers.read(tmp_path, columns=["labels=Drain,Sex"])


def test_class_folders_win_over_a_table_of_yes_and_no(tmp_path):
    rows = [f"{'ab'[n % 2]}/{n}.png,1,{n % 2},{n // 2}" for n in range(4)]
    for row in rows:
        picture(tmp_path / row.partition(",")[0])
    (tmp_path / "notes.csv").write_text("\n".join(["path,indoor,blurred,stamped", *rows]))
    assert readers.read(tmp_path).classes == ("a", "b")
    (tmp_path / "notes.csv").write_text("path,Finding Labels\na/0.png,Mass|Edema\nb/1.png,Mass")
    assert readers.read(tmp_path / "notes.csv").tasks == ("Edema", "Mass")


def test_celebas_table_is_read_as_a_spreadsheet_saves_it(tmp_path):
    rows = ["My faces", '"Bald";"Male";"Young";"image_id"', "-1,0;1;1;1.jpg", "1;-1;1;2.jpg"]
    (file := tmp_path / "list_attr_celeba.csv").write_text("\n".join(rows))
    for n in (1, 2):
        picture(tmp_path / f"{n}.jpg")
    assert readers.read(tmp_path).columns["Bald"].tolist() == ["negative", "positive"]
    file.write_text("")
    with pytest.raises(InputError, match="header"):
        readers.read(tmp_path)


@pytest.mark.parametrize(("odd", "meaning"), [("−1", "uncertain"), ("1x", None), ("2", "no label")])
def test_one_slip_never_costs_a_label_in_silence(tmp_path, odd, meaning):
    rows = [f"{n}.png,{n % 2},{n // 4},1,{odd if n == 3 else n % 2}" for n in range(8)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,a,b,c,d", *rows]))
    for n in range(8):
        picture(tmp_path / f"{n}.png", n)
    if meaning is None:
        with pytest.raises(InputError, match=r"'d' .* holds '1x'"):
            readers.read(tmp_path)
        return
    data = readers.read(tmp_path)
    assert (data.columns["d"][3] if "d" in data.tasks else "no label") == meaning


@pytest.mark.parametrize("cells", [("1", "0", "(1)"), ("1", "(1)"), ("yes", "no", "maybe")])
def test_an_odd_spelling_in_many_rows_never_costs_a_label_in_silence(tmp_path, cells):
    rows = [f"{n}.png,{n % 2},{n // 6},{cells[n % len(cells)]}" for n in range(12)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,a,b,c", *rows]))
    for n in range(12):
        picture(tmp_path / f"{n}.png", n)
    with pytest.raises(InputError, match=rf"'c' .* holds '{re.escape(cells[-1])}'"):
        readers.read(tmp_path, columns={"labels": "all"})
    assert readers.read(tmp_path, columns={"labels": "a,b"}).tasks == ("a", "b")
