# softmax plus angleproto: the loss of the strongest voxceleb_trainer model.
_target_: batchlab.losses.SoftmaxProtoLoss
init_w: 10  # The initial scale of the cosines, which is then learned.
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
