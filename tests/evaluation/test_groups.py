import numpy as np
import pytest
from scipy.stats import norm

from batchlab.data.formats.metadata import read_metadata
from batchlab.errors import UserError
from batchlab.evaluation.groups import Grouping, rates_by_group
from batchlab.evaluation.pairs import choose_pairs
from tests.support import evaluation_settings

LABELS = np.arange(60).repeat(4)
PAIRS = choose_pairs(LABELS, None, 10**6, 0)
GENDERS = np.array(["f", "m", "f", "m", "m", ""])[LABELS % 6]


def test_intervals_cover_the_true_rates_though_speakers_differ(monkeypatch):
    monkeypatch.setattr("batchlab.evaluation.resampling.REPLICATES", 200)
    covered, grouping = [], Grouping.by_both_sides(np.full(240, "all"), PAIRS)
    truth = {"false_accept_rate": norm.sf(1.5), "miss_rate": norm.sf(1.5), "eer": norm.sf(1.5)}
    for seed in range(40):
        rng = np.random.default_rng(seed)
        own = rng.normal(size=60)[LABELS]
        shared = np.where(PAIRS.targets, own[PAIRS.left], (own[PAIRS.left] + own[PAIRS.right]) / np.sqrt(2))
        scores = 3 * PAIRS.targets + 0.6 * shared + 0.8 * rng.normal(size=len(shared))
        found = rates_by_group(grouping, PAIRS, scores, LABELS, 1.5, evaluation_settings(), 0)["all"]["intervals"]
        covered.append([found[key][0] <= rate <= found[key][1] for key, rate in truth.items()])
        assert found["eer"][1] - found["eer"][0] < 0.08
    assert np.mean(covered, axis=0).min() >= 0.85


def test_a_group_has_the_pairs_with_both_sides_in_it():
    scores = np.random.default_rng(0).normal(size=len(PAIRS.left)) + 2 * PAIRS.targets
    grouping = Grouping.by_both_sides(GENDERS, PAIRS)
    found = rates_by_group(grouping, PAIRS, scores, LABELS, 1.0, evaluation_settings(), 0)
    assert {name: group["classes"] for name, group in found.items()} == {"f": 20, "m": 30}
    women = (GENDERS[PAIRS.left] == "f") & (GENDERS[PAIRS.right] == "f")
    assert found["f"]["impostor_pairs"] == 80 * 76 // 2
    assert found["f"]["false_accept_rate"] == pytest.approx(np.mean(scores[women & ~PAIRS.targets] >= 1))
    assert found["f"]["miss_rate"] == pytest.approx(np.mean(scores[women & PAIRS.targets] < 1))


def test_many_numbers_are_cut_at_their_quartiles():
    assert Grouping.by_both_sides((LABELS + 1).astype(str), PAIRS).names == [
        "1 to 15",
        "16 to 30",
        "31 to 45",
        "46 to 60",
    ]
    assert Grouping.by_both_sides((LABELS % 2).astype(str), PAIRS).names == ["0", "1"]
    shorter = Grouping.by_shorter_side(np.where(LABELS < 10, 1.0, 5.0), PAIRS)
    assert (shorter.codes == 0).tolist() == ((LABELS[PAIRS.left] < 10) | (LABELS[PAIRS.right] < 10)).tolist()


def test_metadata_is_matched_by_whichever_column_names_the_classes_or_files(tmp_path):
    keys, path = (["id1", "id2", "id3"], ["id1/a.wav", "id2/a.wav", "id3/a.wav"]), tmp_path / "vox1_meta.csv"
    path.write_text("VoxCeleb1 ID\tVGGFace1 ID\tGender\tNationality\nid2\tA_B\tm\tNew Zealand\nid1\tC_D\tf\tUSA\n")
    assert read_metadata(path, "nationality", keys) == ["USA", "New Zealand", ""]
    assert read_metadata(path, "age", keys) is None
    path.write_text("room;file\nhall;id3\\a.wav\n")
    assert read_metadata(path, "room", keys) == ["", "", "hall"]
    path.write_text("speaker,age\nid1,5\nid1,6\n")
    with pytest.raises(UserError, match="both 5 and 6"):
        read_metadata(path, "age", keys)
