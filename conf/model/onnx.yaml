# @package _global_
# Someone else's embedding model, named by model.weights=FILE.onnx: to score and to use, but not to train.
model:
  _target_: batchlab.models.OnnxModel
  mean: 127.5  # A pixel from 0 to 255 goes in as (value - mean) / std. The defaults are insightface's.
  std: 127.5  # A number, or a list with one for each channel, as mean may be too.
  channel_order: rgb  # rgb or bgr.
  layout: nchw  # nhwc has the channels last.
  output: null  # The name of the embedding, where there are several outputs.

trainer:
  steps: 0
