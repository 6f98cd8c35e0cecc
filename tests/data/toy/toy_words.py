"""A kind of data that batchlab lacks, with its model and its dataset: sentences, as tokens and their mask."""

import zlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from batchlab.data import Modality, in_memory, register_modality

VOCABULARY = 512


@register_modality
@dataclass(frozen=True)
class Words(Modality):
    lowercase: bool = False

    name, noun, default_model = "words", "sentence", "toy_words.BagOfWords"

    def is_item(self, value):
        return isinstance(value, str)

    def to_tensor(self, item):
        words = (item.lower() if self.lowercase else item).split()
        return torch.tensor([zlib.crc32(word.encode()) % VOCABULARY for word in words])

    def collate(self, items, variants, draws):
        tokens = nn.utils.rnn.pad_sequence(items, batch_first=True, padding_value=-1)
        return tokens.clamp(min=0), (tokens >= 0).float()

    def export_examples(self, shape, generator):
        sizes = (2, 5), (1, 3), (4, 9)
        return [(torch.randint(VOCABULARY, size, generator=generator), torch.ones(size)) for size in sizes]

    @property
    def export_axes(self):
        return {0: "batch", 1: "tokens"}


class BagOfWords(nn.Module):
    def __init__(self, embedding_dim: int = 16):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, embedding_dim)

    def forward(self, tokens, mask):
        return (self.words(tokens) * mask[..., None]).sum(dim=1)


def sentence(topic, rng):
    """A word of its topic, drowned by two to eight words that every topic has."""
    return " ".join([f"topic{topic}", *(f"filler{word}" for word in rng.integers(12, size=rng.integers(2, 9)))])


def topics(path=None, recordings=None):
    rng, labels = np.random.default_rng(0), np.arange(480) % 40
    return in_memory([sentence(topic, rng) for topic in labels], labels, modality=Words(lowercase=True))
