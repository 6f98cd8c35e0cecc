# Follows the data: the default loss, with its classifier weighted for the kind of data and the model. Pairs get infonce or cosent.
_target_: batchlab.losses.DefaultLoss
temperature: 0.1
margin: 0.1
scale: 16
class_weight: auto  # The weight of the amsoftmax term. auto is 0.5, 2 for voices or pretrained models, 0.1 for an adapter.
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
