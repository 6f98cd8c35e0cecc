"""A user's own loss gets the same hooks as batchlab's."""

from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import batchlab
from batchlab.compute.ranks import Ranks
from batchlab.training.shards import ClassShards

CALLS = []


class Hooked(nn.Module):
    def __init__(self, embedding_dim, num_classes):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))
        self.centres = nn.Parameter(torch.randn(num_classes, embedding_dim))
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def forward(self, embeddings, labels):
        return F.cross_entropy(self.scale * F.linear(embeddings, self.centres, self.bias), labels)

    def set_optimizer_class(self, kind):
        CALLS.append(kind)

    def keep_only(self, classes):
        self.centres, self.bias = (nn.Parameter(whole.detach()[classes]) for whole in (self.centres, self.bias))

    def set_progress(self, epochs):
        CALLS.append("progress")

    def set_margin(self, margin, scale):
        CALLS.append((margin, scale))

    @contextmanager
    def around_optimizer_step(self, optimizer):
        before = self.centres.detach().clone()
        yield
        CALLS.append("unmoved" if torch.equal(before, self.centres) else "moved")


def test_a_run_calls_each_hook_in_order(vectors, tmp_path):
    own = "loss=softmax", f"loss._target_={__name__}.Hooked", "optimizer=sgd"
    batchlab.train(*vectors, *own, "trainer.steps=1", "large_margin.steps=1", "large_margin.margin=0", folder=tmp_path)
    assert CALLS == [torch.optim.SGD, "progress", "moved", "progress", (0, None), "moved"]


def test_a_rank_takes_its_own_classes_rows_from_a_whole_checkpoint():
    whole, own = Hooked(3, 5), Hooked(3, 5)
    optimizer = torch.optim.Adam(whole.parameters())
    whole(torch.randn(5, 3), torch.arange(5)).backward()
    optimizer.step()
    shards = ClassShards.divide(own, 5, Ranks(rank=1, size=2), "hooked")
    stored = {"loss": whole.state_dict(), "optimizer": optimizer.state_dict()}
    split = shards.split(stored, own, torch.optim.Adam(own.parameters()))

    own.load_state_dict(split["loss"])
    assert shards.names == ["centres", "bias"]
    torch.testing.assert_close([*own.parameters()], [whole.scale, whole.centres[2:], whole.bias[2:]])
    scale, centres, bias = (optimizer.state[parameter]["exp_avg"] for parameter in whole.parameters())
    moments = [state["exp_avg"] for state in split["optimizer"]["state"].values()]
    torch.testing.assert_close(moments, [scale, centres[2:], bias[2:]])
    with pytest.raises(batchlab.UserError, match="divides 5 classes among the ranks"):
        ClassShards.divide(whole, 5, Ranks(rank=0, size=6), "hooked")
