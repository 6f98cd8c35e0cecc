"""Tables as Kaggle has them: ids without a suffix, and the files beside the table or in a folder of their own."""

import warnings
from pathlib import Path

import pytest

from batchlab import UserError
from batchlab.data import table
from tests.support import write_images, write_voices

LABELS = {f"{number:05}": f"kind{number % 3}" for number in range(8, 20)}


def write_table(path, header="id,label", form="{id},{label}"):
    path.write_text("\n".join([header, *(form.format(id=id, label=label) for id, label in LABELS.items())]) + "\n")
    return path


def read(path):
    items = table(path).items
    return {Path(items.source.location(i)): items.classes[c] for i, c in zip(items.indices, items.labels, strict=True)}


def expected(folder, suffix="png"):
    return {folder / f"{id}.{suffix}": label for id, label in LABELS.items()}


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("id,label", "{id},{label}"),
        ("Label,ID", "{label},{id}"),
        ("id,breed", "{id},{label}"),
        ("id_code,diagnosis", "{id},{label}"),
        ("image_name,target", "{id},{label}"),
        ("id,age,class", "{id},3,{label}"),
        ("id,split,breed", "{id},train,{label}"),
        ("id,label,photo", "7,{label},{id}.png"),
    ],
)
def test_an_id_names_the_file_beside_the_table(tmp_path, header, form, delimiter):
    write_images(tmp_path, [f"{id}.png" for id in LABELS])
    path = write_table(tmp_path / "train.csv", *(text.replace(",", delimiter) for text in (header, form)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert read(path) == expected(tmp_path)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("train", "train"),
        ("trainLabels", "train"),
        ("labels", "train/train"),
        ("train", "train_images"),
        ("test", "test"),
        ("all", "images"),
    ],
)
def test_the_files_are_found_in_the_folder_of_the_tables_own_part(tmp_path, name, folder):
    other = "train" if name == "test" else "test"
    write_images(tmp_path, [f"{place}/{id}.png" for id in LABELS for place in (folder, other)])
    assert read(write_table(tmp_path / f"{name}.csv")) == expected(tmp_path / folder)


def test_ids_name_clips_too(tmp_path):
    write_voices(tmp_path, [f"s01/{id}.wav" for id in LABELS])
    assert read(write_table(tmp_path / "s01/a.csv", "fname,label")) == expected(tmp_path / "s01", "wav")


def test_ids_that_lost_their_zeros_in_a_spreadsheet_are_matched_with_a_warning(tmp_path):
    write_images(tmp_path, [f"{id}.png" for id in LABELS])
    (tmp_path / "a.csv").write_text("id,label\n" + "".join(f"{int(id)},{label}\n" for id, label in LABELS.items()))
    with pytest.warns(UserWarning, match="matched loosely"):
        assert read(tmp_path / "a.csv") == expected(tmp_path)


def test_ids_without_files_and_an_unclear_label_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"12 of the 12 files .* 00008.* root=FOLDER.* dataset\.column"):
        table(write_table(tmp_path / "a.csv"))
    with pytest.raises(UserError, match="columns called id and label"):
        table(write_table(tmp_path / "a.csv", "id,breed,age", "{id},{label},3"))
