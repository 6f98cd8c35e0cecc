# SGD with momentum: for long runs with margin losses.
_target_: torch.optim.SGD
lr: 0.1
momentum: 0.9
nesterov: false
weight_decay: 0.0001
