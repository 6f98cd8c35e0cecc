from batchlab.system.files import remove_temporary_files


def test_only_the_temporary_files_of_the_paths_given_are_removed(tmp_path):
    removed = [".metrics.json.12.part", ".scores.lfw.csv.7.part", "inner/.weights.pt.3.part"]
    kept = ["metrics.json", ".metrics.json.old.part", ".notes.txt.12.part", ".weights.pt.3.part"]
    (tmp_path / "inner").mkdir()
    for name in removed + kept:
        (tmp_path / name).touch()
    remove_temporary_files(tmp_path / name for name in ("metrics.json", "scores.*.csv", "inner/weights.pt", "no/such"))
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_file()) == sorted(kept)
