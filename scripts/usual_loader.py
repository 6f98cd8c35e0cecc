"""The baseline's input, as people write it: a PIL file a sample, and torchvision's transforms."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import Dataset
from torchvision import transforms

from batchlab.data import ImageAugment


class Pictures(Dataset[tuple[torch.Tensor, int]]):
    """It resizes first, which is the cheaper order, and then makes the changes that `augment` would."""

    def __init__(
        self, paths: Sequence[Path], labels: Sequence[int], shape: Sequence[int], augment: ImageAugment | None = None
    ) -> None:
        self.paths, self.labels = paths, labels
        self.mode = "L" if shape[0] == 1 else "RGB"
        steps = [transforms.Resize(shape[1]), transforms.CenterCrop(shape[1])]
        if augment is not None:
            steps.append(
                transforms.RandomAffine(
                    augment.rotate,
                    (augment.translate, augment.translate),
                    (1 - augment.scale, 1 + augment.scale),
                    augment.shear or None,
                    transforms.InterpolationMode.BILINEAR,
                    fill=255 if self.mode == "L" else 0,  # The backgrounds of Omniglot and of LFW.
                )
            )
            if augment.flip:
                steps.append(transforms.RandomHorizontalFlip())
            if augment.brightness or augment.contrast:
                steps.append(transforms.ColorJitter(augment.brightness, augment.contrast))
        self.transform = transforms.Compose([*steps, transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with Image.open(self.paths[index]) as image:
            return self.transform(image.convert(self.mode)), self.labels[index]
