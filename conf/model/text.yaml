# A text encoder of the Hugging Face Hub, with the pooling, prompts and length that its sentence-transformers files state.
_target_: batchlab.models.TextModel
name: sentence-transformers/all-MiniLM-L6-v2  # A Hub name or a folder.
pretrained: true  # Fetch the pretrained weights, unless model.weights is set.
embedding_dim: null  # null keeps the model's own length. A number adds a linear layer.
pooling: null  # cls, max, mean, mean_sqrt_len_tokens, weightedmean or lasttoken. null is the model's own.
max_length: null  # The tokens after which a text is cut. null is the model's own.
prompt: null  # The words before every text. null is the model's own.
query_prompt: null  # The words before a query, in place of prompt.
document_prompt: null  # The words before a document, in place of prompt.
