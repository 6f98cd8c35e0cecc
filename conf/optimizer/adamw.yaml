# Adam with decoupled weight decay, at a rate that suits short runs of small models.
_target_: torch.optim.AdamW
lr: 0.003
betas: [0.9, 0.999]
weight_decay: 0.05
