# Adam with decoupled weight decay, at a rate that suits the model.
_target_: torch.optim.AdamW
lr: auto  # auto is 0.003, or 0.01 for an adapter.
betas: [0.9, 0.999]
weight_decay: 0.05
