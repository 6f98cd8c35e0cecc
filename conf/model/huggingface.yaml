# A pretrained speech encoder (wav2vec 2.0, WavLM, Whisper) or image backbone (DINOv2) of the Hugging Face Hub.
_target_: batchlab.models.HuggingFaceModel
name: auto  # A Hub name or a folder. auto is openai/whisper-tiny for audio, and facebook/dinov2-small for images.
pretrained: true  # Fetch the pretrained weights, unless model.weights is set.
embedding_dim: 192  # null takes the pooled features as they are.
layers: null  # The number of a speech encoder's layers to keep. null keeps all.
