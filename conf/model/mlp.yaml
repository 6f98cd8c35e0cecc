# For feature vectors, which it standardises itself. It has no batch norm.
_target_: batchlab.models.MLP
embedding_dim: 128
hidden: [256, 256]  # The width of each hidden layer.
dropout: 0.0
