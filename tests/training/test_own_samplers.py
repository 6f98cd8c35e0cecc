"""Samplers as users write them either resume exactly, or are said not to."""

import numpy as np
import pytest

import batchlab
from batchlab.data.loader import Loader
from batchlab.runs.folder import RunFolder
from batchlab.training.checkpoints import read_checkpoint
from tests.support import losses
from tests.training.test_loop import fit, trainer


class HiddenGenerator:
    def __init__(self, labels, batch_size):
        self.shape, self.rng = (len(labels), batch_size), np.random.default_rng(0)

    def __len__(self):
        return 5

    def __iter__(self):
        return (self.rng.choice(*self.shape).tolist() for _ in range(5))


class CountsItsEpochs(HiddenGenerator):
    epoch = 0

    def __iter__(self):
        yield from np.random.default_rng(self.epoch).choice(self.shape[0], (5, self.shape[1])).tolist()
        self.epoch += 1

    def state_dict(self):
        return {"epoch": self.epoch}

    def load_state_dict(self, state):
        self.epoch = state["epoch"]


class Unseeded(HiddenGenerator):
    def __init__(self, labels, batch_size):
        self.shape, self.rng = (len(labels), batch_size), np.random.default_rng()


class Forgetful(HiddenGenerator):
    def __init__(self, labels, batch_size):
        super().__init__(labels, batch_size)
        self.weights = np.ones(len(labels))

    def observe(self, indices, embeddings):
        self.weights[indices] += embeddings.norm(dim=1).numpy()

    def __iter__(self):
        chances = self.weights / self.weights.sum()
        return (self.rng.choice(*self.shape, p=chances).tolist() for _ in range(5))


class WithoutItsPlace(Forgetful):
    def state_dict(self):
        return {"weights": self.weights, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state):
        self.weights, self.rng.bit_generator.state = state["weights"], state["rng"]


class WithItsPlace(WithoutItsPlace):
    place = 0

    def __iter__(self):
        while self.place < 5:
            self.place += 1
            yield self.rng.choice(*self.shape, p=self.weights / self.weights.sum()).tolist()
        self.place = 0

    def state_dict(self):
        return super().state_dict() | {"place": self.place}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.place = state["place"]


class SavesItsGenerator(WithoutItsPlace):
    def __init__(self, labels, batch_size, num_batches):
        super().__init__(labels, batch_size)

    def state_dict(self):
        return {"rng": self.rng}


def resumed_losses(sampler, stop, folder):
    fit(trainer(stop, sampler=sampler, loader=Loader(workers=1)), folder / "start")
    resumed = trainer(14, sampler=sampler)
    resumed.state.load_state_dict(read_checkpoint(RunFolder(folder / "start"))[0])
    fit(resumed, folder / "rest")
    return losses(folder / "start") + losses(folder / "rest")


@pytest.mark.filterwarnings("error:After step")
@pytest.mark.parametrize("stop", [5, 7])
@pytest.mark.parametrize("sampler", [HiddenGenerator, CountsItsEpochs, WithItsPlace])
def test_it_resumes_exactly(sampler, stop, tmp_path):
    fit(trainer(14, sampler=sampler), tmp_path / "whole")
    assert resumed_losses(sampler, stop, tmp_path) == losses(tmp_path / "whole")


@pytest.mark.parametrize(
    ("sampler", "cause"),
    [(Unseeded, "its batches differ"), (Forgetful, "no state_dict"), (WithoutItsPlace, "its place in the epoch")],
)
def test_one_that_cannot_is_named_and_goes_on(sampler, cause, tmp_path):
    with pytest.warns(UserWarning, match=f"After step 7, {sampler.__name__} may give other batches.*{cause}"):
        assert len(resumed_losses(sampler, 7, tmp_path)) == 14


def test_a_state_that_no_checkpoint_could_give_back_is_refused_before_training(vectors, tmp_path):
    own = ["sampler=balanced", "~sampler.drop_last", f"sampler._target_={__name__}.SavesItsGenerator"]
    with pytest.raises(batchlab.UserError, match=r"rng\.bit_generator\.state"):
        batchlab.train(*vectors, *own, folder=tmp_path)
