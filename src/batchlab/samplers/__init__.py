"""Batch samplers, which turn labels into batches of item indices.

They need only NumPy, and work as the `batch_sampler` of any DataLoader. Their shared arguments (`labels`, `batch_size`,
`seed`, `num_batches`, `rank` and `world_size`) and methods are described in `BatchSampler`.
"""

from batchlab.samplers.balanced import BalancedSampler
from batchlab.samplers.diagnostics import diagnose
from batchlab.samplers.distinct import DistinctSampler
from batchlab.samplers.graph import GraphSampler
from batchlab.samplers.hard import HardClassSampler
from batchlab.samplers.hierarchical import HierarchicalSampler
from batchlab.samplers.imbalanced import ImbalancedSampler
from batchlab.samplers.m_per_class import MPerClassSampler
from batchlab.samplers.meta import MetaSampler
from batchlab.samplers.neighbor_pairs import NeighborSampler
from batchlab.samplers.no_duplicates import NoDuplicatesSampler
from batchlab.samplers.perfect import PerfectSampler
from batchlab.samplers.priority import PrioritySampler
from batchlab.samplers.random import RandomSampler
from batchlab.samplers.sentence_transformers import SentenceTransformersSampler
from batchlab.samplers.sequential import SequentialSampler

__all__ = [
    "BalancedSampler",
    "DistinctSampler",
    "GraphSampler",
    "HardClassSampler",
    "HierarchicalSampler",
    "ImbalancedSampler",
    "MPerClassSampler",
    "MetaSampler",
    "NeighborSampler",
    "NoDuplicatesSampler",
    "PerfectSampler",
    "PrioritySampler",
    "RandomSampler",
    "SentenceTransformersSampler",
    "SequentialSampler",
    "diagnose",
]
