from typing import NamedTuple

import numpy as np
import pytest
import torch

import batchlab
from tests.support import losses


class Named(NamedTuple):
    logits: torch.Tensor
    pooled: torch.Tensor


class Backbone(torch.nn.Linear):
    def __init__(self, embedding_dim: int, form: str):
        super().__init__(24, embedding_dim)
        self.form = form

    def forward(self, inputs):
        pooled = super().forward(inputs)
        named = Named(pooled[:, :2], pooled)
        maps = {"maps": pooled.view(-1, 2, 2, 2), "pooled": pooled[..., None, None]}
        return {"plain": pooled, "tuple": tuple(named), "named": named, "dict": named._asdict(), "maps": maps}[
            self.form
        ]


def train(vectors, folder, form, key="null"):
    model = (
        f"model._target_={__name__}.Backbone",
        f"+model.form={form}",
        "model.embedding_dim=8",
        f"model.output_key={key}",
    )
    return batchlab.train(*vectors, *model, "trainer.steps=3", folder=folder / form)


@pytest.fixture(scope="module")
def plain(vectors, tmp_path_factory):
    """The test scores and the losses of the model that returns only the embedding."""
    home = tmp_path_factory.mktemp("outputs")
    return train(vectors, home, "plain")["test"], losses(home / "plain")


@pytest.mark.parametrize(
    ("form", "key"), [("tuple", 1), ("tuple", -1), ("named", "pooled"), ("dict", "pooled"), ("maps", "pooled")]
)
def test_the_output_that_is_named_is_trained_and_used(vectors, plain, tmp_path, form, key):
    assert (train(vectors, tmp_path, form, key)["test"], losses(tmp_path / form)) == plain
    assert batchlab.load(tmp_path / form, trust=True).embed(np.ones(24)).shape == (1, 8)


@pytest.mark.parametrize(
    ("form", "key", "message"),
    [
        ("dict", "null", r"returns a dict with logits \[\d+, 2\], pooled \[\d+, 8\].*model.output_key=pooled"),
        ("tuple", 2, "output_key=2 is not a tensor"),
        ("maps", "maps", "output_key=maps is not a tensor of"),
    ],
)
def test_the_outputs_are_listed_where_none_is_named_rightly(vectors, tmp_path, form, key, message):
    with pytest.raises(batchlab.UserError, match=message):
        train(vectors, tmp_path, form, key)


def test_a_model_of_ours_takes_no_key(vectors, tmp_path):
    with pytest.raises(batchlab.UserError, match="for a model of your own"):
        batchlab.train(*vectors, "model.output_key=0", folder=tmp_path)


class Noisy(torch.nn.Linear):
    def __init__(self, embedding_dim: int, always: bool):
        super().__init__(24, embedding_dim)
        self.always = always

    def forward(self, inputs):
        return torch.nn.functional.dropout(super().forward(inputs), training=self.always or self.training)


@pytest.mark.parametrize("always", [True, False])
def test_a_model_that_is_random_in_eval_mode_is_warned_of(vectors, tmp_path, always):
    own = f"model._target_={__name__}.Noisy", f"+model.always={always}", "model.embedding_dim=8"
    result = batchlab.train(*vectors, *own, "trainer.steps=1", folder=tmp_path)
    assert any("other embeddings at each call" in warning for warning in result["warnings"]) == always
