# Like no_duplicates, but pairs that the model finds alike meet: hard negatives for search, with no mining.
_target_: batchlab.samplers.NeighborSampler
cluster_size: 8  # The pairs in a cluster of neighbours. A batch has several clusters.
source_weights: null  # Each source's share of the batches, such as {faq:2,forum:1}. null follows their sizes.
embed_first: false  # Embed all pairs before the first step, so that the first epoch is clustered too.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
