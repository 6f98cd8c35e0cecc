# Random batches of pairs with no query or positive twice, each from one source: the sampler for pairs.
_target_: batchlab.samplers.NoDuplicatesSampler
source_weights: null  # Each source's share of the batches, such as {faq:2,forum:1}. null follows their sizes.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
