import copy
import json
import pickle

import yaml

import batchlab
from tests.support import metrics


def test_a_runs_result_is_still_its_metrics_and_a_notebook_shows_it(vectors, tmp_path):
    result = batchlab.train(*vectors, "trainer.steps=4", folder=tmp_path / "<b>run")
    stored = metrics(tmp_path / "<b>run")
    copies = [json.loads(json.dumps(result)), pickle.loads(pickle.dumps(result)), copy.deepcopy(result)]
    copies += [yaml.safe_load(dump(result)) for dump in (yaml.dump, yaml.safe_dump)]
    assert [result, *copies] == [stored] * 6

    page = result._repr_html_()
    assert all(f"{stored[part]['map_at_r']:.4f}" in page for part in ("initial_validation", "validation", "test"))
    assert (page.count("data:image/png"), "<b>run" in page) == (2, False)
