import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from batchlab.data.formats.archives import unpack


def tar(path, *members):
    with tarfile.open(path, "w:gz") as file:
        for name, link in members:
            member = tarfile.TarInfo(name)
            member.size, member.type, member.linkname = (0, tarfile.SYMTYPE, link) if link else (2, tarfile.REGTYPE, "")
            file.addfile(member, io.BytesIO(b"ok"))
    return path


def test_a_link_in_a_tar_becomes_a_copy(tmp_path):
    folder = unpack(tar(tmp_path / "set.tgz", ("./a/1.txt", None), ("b/2.txt", "../a/1.txt")))
    assert [(path.read_text(), path.is_symlink()) for path in folder.glob("*/*")] == [("ok", False)] * 2


def test_a_link_that_adds_no_data_is_passed_over_and_one_to_other_folders_is_refused(tmp_path):
    (tmp_path / "set/store/anna").mkdir(parents=True)
    (tmp_path / "set/store/anna/1.png").touch()
    for link, target in {"store/latest": "anna", "store/anna/up": "../..", "README.md": "../elsewhere"}.items():
        (tmp_path / "set" / link).symlink_to(target)
    folder = unpack(Path(shutil.make_archive(tmp_path / "a", "tar", tmp_path / "set")))
    assert [path.name for path in folder.rglob("[!.]*")] == ["store", "anna", "1.png"]
    (tmp_path / "set/anna").symlink_to("store/anna")
    with pytest.raises(ValueError, match=r"anna is a link to a folder.*unpack it yourself"):
        unpack(Path(shutil.make_archive(tmp_path / "b", "tar", tmp_path / "set")))


@pytest.mark.parametrize("member", [("../../../out", None), ("{}/out", None), ("link", "{}")])
def test_a_tar_cannot_reach_outside_its_folder(tmp_path, monkeypatch, member):
    monkeypatch.setenv("BATCHLAB_CACHE", str(tmp_path))
    with pytest.raises(ValueError, match=r"lies outside it|a link to no file in it"):
        unpack(tar(tmp_path / "set.tgz", [part and part.format(tmp_path) for part in member], ("link/out", None)))
    assert not list(tmp_path.rglob("out"))


def test_windows_slashes_and_macos_names_in_a_zip_and_private_files_in_a_tar_are_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as file:
        file.writestr("a\\", "")
        file.writestr("a\\JosXX.png", "ok")
    (tmp_path / "set.zip").write_bytes((tmp_path / "set.zip").read_bytes().replace(b"XX", "é".encode()))
    assert (unpack(tmp_path / "set.zip") / "a/José.png").read_text() == "ok"
    with tarfile.open(tmp_path / "set.tar", "w") as file:
        for name, kind in (("a/private", tarfile.REGTYPE), ("a/pipe", tarfile.FIFOTYPE)):
            member = tarfile.TarInfo(name)
            member.type, member.mode = kind, 0o4000
            file.addfile(member)
    (unpacked,) = unpack(tmp_path / "set.tar").glob("a/*")
    assert (unpacked.name, unpacked.stat().st_mode) == ("private", (tmp_path / "set.zip").stat().st_mode)


def test_a_truncated_tar_is_refused(tmp_path):
    path = tar(tmp_path / "set.tgz", *((f"{number}.txt", None) for number in range(200)))
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ValueError, match="Get it again"):
        unpack(path)


@pytest.mark.parametrize("name", ["../../../out", "{}/out", "a\\..\\..\\..\\..\\out", "C:\\out"])
def test_a_zip_cannot_reach_outside_its_folder(tmp_path, monkeypatch, name):
    monkeypatch.setenv("BATCHLAB_CACHE", str(tmp_path))
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as file:
        file.writestr(name.format(tmp_path), "ok")
    with pytest.raises(ValueError, match="lies outside it"):
        unpack(tmp_path / "set.zip")
    assert not list(tmp_path.rglob("out"))


def test_an_archive_beyond_the_limit_is_refused_by_the_sizes_that_it_declares(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as file:
        file.writestr("a", "ok")
        file.getinfo("a").file_size = 10**10 + 1
    member = tarfile.TarInfo("a")
    member.size = 10**10 + 1
    (tmp_path / "set.tar").write_bytes(member.tobuf() + bytes(1024))
    for name in ("set.zip", "set.tar"):
        with pytest.raises(ValueError, match="more than 10 GB"):
            unpack(tmp_path / name)
