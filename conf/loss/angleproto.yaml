# Prototypes by scaled cosine: gains from many classes in a batch.
_target_: batchlab.losses.AngleProtoLoss
init_w: 10
