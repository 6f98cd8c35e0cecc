# softmax plus angleproto: the loss of the strongest voxceleb_trainer model.
_target_: batchlab.losses.SoftmaxProtoLoss
init_w: 10
