# supcon plus amsoftmax: it learns under every sampler, even one that gives no pairs.
_target_: batchlab.losses.DefaultLoss
temperature: 0.1
margin: 0.1
scale: 16
class_weight: 0.5  # The weight of the amsoftmax term.
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
