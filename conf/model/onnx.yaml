# @package _global_
# Someone else's embedding model, named by model.weights=FILE.onnx: to score and to use, but not to train.
model:
  _target_: batchlab.models.OnnxModel
  mean: 127.5  # An image goes in as (value - mean) / std, with values from 0 to 255. These are insightface's.
  std: 127.5  # Either may be a list, with a number for each channel.
  channel_order: rgb  # or bgr
  layout: nchw  # nhwc has the channels last.
  output: null  # The name of the embedding, where there are several outputs.

trainer:
  steps: 0
