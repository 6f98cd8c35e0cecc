import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import transforms

from batchlab.data import ImageAugment, image_folder, in_memory, seed_worker
from batchlab.data.loader import Loader
from tests.support import write_images


def draws(_):
    return torch.tensor([random.random(), np.random.random(), torch.rand(()).item()])


def test_seed_worker_makes_every_generator_repeat_and_every_worker_differ():
    def run(seed):
        generator = torch.Generator().manual_seed(seed)
        loader = DataLoader(range(2), num_workers=2, collate_fn=draws, worker_init_fn=seed_worker, generator=generator)
        return torch.cat(list(loader)).tolist()

    first = run(0)
    assert first == run(0)
    assert len({*first, *run(1)}) == 12


def test_a_random_transform_is_keyed_by_seed_step_and_position():
    items = in_memory(np.zeros((4, 3)), [0, 0, 1, 1]).items

    def run(first_step=1, **options):
        batches = Loader(train_transform=draws, **options).training(items, [[2, 2]] * 3, first_step)
        return torch.stack([batch.inputs for batch in batches])

    alone = run()
    assert torch.equal(alone, run(workers=2))
    assert torch.equal(alone[1:], run(first_step=2)[:2])
    assert len(torch.cat([alone, run(seed=1)]).unique()) == 36


def test_scoring_sees_the_same_items_in_every_run_and_no_training_transform():
    items = in_memory(np.zeros((5, 3)), range(5)).items

    def run(batch_size, **options):
        return torch.cat([batch.inputs for batch in Loader(**options).in_order(items, batch_size)])

    assert torch.equal(run(2, transform=draws), run(3, transform=draws, seed=9, workers=2))
    assert not run(2, train_transform=draws).any()


def test_torchvision_transforms_work_on_files(tmp_path):
    items = image_folder(write_images(tmp_path, ["a/1.png"]), image_size=12).items

    def run(*steps):
        return next(Loader(transform=transforms.Compose(steps)).in_order(items, 1)).inputs

    assert torch.equal(run(transforms.RandomHorizontalFlip(p=1), transforms.ToTensor()), run().flip(-1))
    with pytest.raises(ValueError, match="leave Normalize out"):
        run(transforms.ToTensor(), transforms.Normalize(0.5, 0.1))


def test_an_error_in_a_worker_arrives_without_its_traceback(tmp_path):
    items = image_folder(write_images(tmp_path, ["a/1.png"])).items
    (tmp_path / "a/1.png").write_bytes(b"")
    with pytest.raises(ValueError, match=r"^\S+1\.png can't be read[^\n]*$"):
        list(Loader(workers=1).training(items, [[0]]))


def test_augmentation_is_keyed_by_seed_step_and_position():
    images = torch.rand(1, 3, 10, 14).expand(6, -1, -1, -1)
    augment = ImageAugment(rotate=20, translate=0.1, contrast=0.2)
    batch = augment(images, step=7)
    torch.testing.assert_close(augment(images[4:], step=7, offset=4), batch[4:])
    others = [augment(images, step=8), ImageAugment(rotate=20, translate=0.1, contrast=0.2, seed=1)(images, step=7)]
    assert len(torch.cat([batch, *others]).unique(dim=0)) == 18


def moved_dot(**settings):
    """Where a dot 10 pixels right of and 6 below the centre of a 41x61 image ends up, 300 times."""
    images = torch.zeros(300, 1, 41, 61)
    images[:, :, 25:28, 39:42] = 1
    mass = ImageAugment(**settings)(images, step=1)[:, 0]
    total = mass.sum(dim=(1, 2))
    return mass.sum(dim=1) @ torch.arange(-30.0, 31) / total, mass.sum(dim=2) @ torch.arange(-20.0, 21) / total


def assert_range(values, low, high):
    assert [values.min().item(), values.max().item()] == pytest.approx([low, high], abs=(high - low) / 20 + 0.05)


def test_each_warp_has_the_stated_range():
    x, y = moved_dot(rotate=30)
    assert_range(torch.hypot(x, y), 136**0.5, 136**0.5)
    assert_range(torch.rad2deg(torch.atan2(y, x) - np.arctan2(6, 10)), -30, 30)
    assert_range(moved_dot(translate=0.1)[0], 10 - 6.1, 10 + 6.1)
    assert_range(moved_dot(scale=0.2)[1], 6 * 0.8, 6 * 1.2)
    assert_range(moved_dot(shear=45)[0], 10 - 6, 10 + 6)
    assert sorted(set(moved_dot(flip=True)[0].round().tolist())) == [-10, 10]


def test_each_change_of_light_has_the_stated_range():
    images = torch.tensor([0.3, 0.7]).expand(300, 1, 1, 2)
    assert_range(ImageAugment(brightness=0.5)(images, 1).mean(dim=3), 0.25, 0.75)
    assert_range(ImageAugment(contrast=0.5)(images, 1).diff(dim=3), 0.2, 0.6)
