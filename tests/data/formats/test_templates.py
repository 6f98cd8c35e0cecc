import pytest

from batchlab.data.formats.templates import read_landmarks, read_template_pairs, read_templates
from batchlab.errors import UserError

FORMS = {
    "plain": ("", " ", ""),
    "trailing separators": ("", ",", ",,"),
    "aligned with tabs": ("", "\t\t", ""),
    "a header": ("{header}\n", ",", ""),
    "Excel's first line": ("sep=;\n{header}\n", ";", ""),
    "a title": ("Templates of the test set\n\n{header}\n", "\t", ""),
}


def written(path, form, header, rows):
    top, delimiter, end = FORMS[form]
    path.write_text(top.format(header=delimiter.join(header)) + "".join(f"{delimiter.join(r)}{end}\n" for r in rows))
    return path


@pytest.mark.parametrize("form", FORMS)
def test_members_and_pairs_as_spreadsheets_write_them(tmp_path, form):
    members = [("image1.jpg", "template1", "5"), ("image2.jpg", "template2", "6")]
    path = written(tmp_path / "members.txt", form, ("FILENAME", "TEMPLATE_ID", "MEDIA_ID"), members)
    assert list(zip(*read_templates(path, None), strict=True)) == members

    pairs = [("template1", "template2", "0"), ("template2", "template2", "1")]
    path = written(tmp_path / "pairs.txt", form, ("TEMPLATE_ID1", "TEMPLATE_ID2", "label"), pairs)
    trials = read_template_pairs(path, ["template1", "template2"], None)
    assert [trials.left.tolist(), trials.right.tolist(), trials.targets.tolist()] == [[0, 1], [1, 1], [False, True]]


@pytest.mark.parametrize("first", ["template1 template3", "template30 template40", "anna bob"])
def test_a_first_pair_with_an_unknown_template_is_not_taken_for_a_header(tmp_path, first):
    (path := tmp_path / "pairs.txt").write_text(f"{first}\ntemplate1 template2\n")
    with pytest.raises(UserError, match="in place of a known template"):
        read_template_pairs(path, ["template1", "template2"], None)


def test_a_header_in_another_order_is_refused(tmp_path):
    (path := tmp_path / "list.csv").write_text("image,template_id,media_id\na.jpg,1,2\n")
    assert read_templates(path, None) == (["a.jpg"], ["1"], ["2"])
    path.write_text("image,media_id,template_id\na.jpg,2,1\n")
    with pytest.raises(UserError, match="order `image template medium`"):
        read_templates(path, None)
    path.write_text("image,x1,x2,x3,x4,x5,y1,y2,y3,y4,y5\na.jpg,1,2,3,4,5,6,7,8,9,10\n")
    with pytest.raises(UserError, match="order `image x1 y1"):
        read_landmarks(path, ["a.jpg"], None)
