"""The inputs behind the JSON files here, each of which holds what another toolkit's own code made of them."""

import numpy as np
import torch


def random_checkpoint(shapes):
    """Scaled so that the signal neither dies nor saturates on its way through."""
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = rng.uniform(-1, 1, shape)
        if len(shape) > 1:
            values *= np.sqrt(3 / np.prod(shape[1:]))
        else:
            values = 1 + 0.3 * values if name.endswith(("weight", "running_var")) else 0.1 * values
        tensors[name] = torch.tensor(values).float()
    return tensors


def waves():
    """Chirps in noise that swells and fades, after an offset and a stretch of digital silence."""
    rng, t = np.random.default_rng(1), np.arange(12345) / 16000
    noisy = [
        0.05 * rng.standard_normal(len(t)) * (1.1 + np.sin(2 * np.pi * f * t)) + 0.2 * np.sin(600 * f * t * t) + 0.01
        for f in (3, 7)
    ]
    return torch.tensor(np.array(noisy) * (t > 0.05)).float()
