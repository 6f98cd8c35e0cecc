import numpy as np
import pytest
from PIL import Image

import batchlab
from batchlab.data import table
from tests.support import splits_of

PICTURE = np.random.default_rng(0).integers(256, size=(20, 40, 3), dtype=np.uint8)


@pytest.fixture
def crops(tmp_path):
    def read(text, **options):
        Image.fromarray(PICTURE).save(tmp_path / "a.png")
        (tmp_path / "list.csv").write_text(text)
        source = table(tmp_path / "list.csv", **options).items.source
        return [np.asarray(source.load(row)).tolist() for row in range(len(source))]

    return read


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x_1,x_2,y_1,y_2", "10,30,5,15"),
        ("width,height,xmin,ymin,xmax,ymax", "40,20,10,5,30,15"),
        ("Left,Top,Right,Bottom", "10.4,5.0,29.6,15"),
        ("bbox_x,bbox_y,bbox_w,bbox_h", "10,5,20,10"),
        ("x_1,y_1,width,height", "10,5,20,10"),
        ("x_center,y_center,width,height", "0.5,0.5,0.5,0.5"),
    ],
)
def test_a_picture_is_cropped_to_its_box(crops, header, cells):
    text = f"path,label,{header}\na.png,a,{cells}\n"
    assert crops(text) == [PICTURE[5:15, 10:30].tolist()]
    assert crops(text, boxes=False) == [PICTURE.tolist()]


def test_a_picture_may_have_several_boxes_none_or_one_that_passes_its_edge(crops):
    found = crops("path,label,x1,y1,x2,y2\na.png,a,,,,\na.png,b,-3,2,9,8\na.png,c,30,10,99,99\n")
    assert found == [PICTURE.tolist(), PICTURE[2:8, :9].tolist(), PICTURE[10:, 30:].tolist()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x_1,x_2\na.png,a,3,9", "no whole box.*boxes=false"),
        ('bbox\na.png,a,"[1, 2, 3, 4]"', "no whole box"),
        ("x1,y1,x2,y2\na.png,a,9,2,3,8", "Line 2 .* no area"),
        ("x1,y1,x2,y2\na.png,a,1,2,,8", "Line 2 .* no area"),
        ("x1,y1,x2,y2\na.png,a,1,2,wide,8", "'wide' as its x2"),
        ("x1,y1,x2,y2\na.png,a,50,2,60,8", "outside its 40 x 20 pixels"),
    ],
)
def test_a_box_that_makes_no_sense_is_named(crops, text, message):
    with pytest.raises(batchlab.UserError, match=message):
        crops(f"path,label,{text}")


def test_the_boxes_of_one_picture_stay_in_one_part(tmp_path):
    rng, lines = np.random.default_rng(0), ["path,label,x1,y1,x2,y2"]
    for number in range(12):
        Image.fromarray(rng.integers(256, size=(10, 30, 3), dtype=np.uint8)).save(tmp_path / f"{number}.png")
        lines += [f"{number}.png,{label},{10 * n},0,{10 * n + 10},10" for n, label in enumerate(["ann", "ben", "ann"])]
    (tmp_path / "list.csv").write_text("\n".join(lines))
    splits = splits_of("dataset=table", f"dataset.path={tmp_path}/list.csv", "dataset.image_size=10")
    files = [{part.source.path(row) for row in part.indices} for part in (splits.train, splits.validation, splits.test)]
    assert (list(map(len, files)), len(set.union(*files))) == ([9, 1, 2], 12)
