# softmax plus angleproto: the loss of the strongest voxceleb_trainer model.
_target_: batchlab.losses.SoftmaxProtoLoss
init_w: 10
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
