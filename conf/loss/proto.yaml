# Prototypical networks: the few-shot baseline.
_target_: batchlab.losses.ProtoLoss
