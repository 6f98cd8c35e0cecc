# The settings that go with every choice. `make settings` writes this file from the source, so don't edit it: stored
# runs are read with these defaults. To give a setting another default, set it in config.yaml.

seed: 0  # Fixes the initial weights, the batches and the augmentation.
batch_size: auto  # Items in a batch, on all devices together. auto is 128, or fewer for little data.
group_size: auto  # Items of one class that a sampler puts together. auto is usually 2 or 4.

dataset:
  split: auto  # classes scores unseen classes. items scores unseen items of the training classes.
  split_seed: 0  # Fixes the split and the sampled pairs and episodes, so that runs with other seeds share them.
  split_version: 2  # 1 splits as batchlab 0.1 did, leaks included. Its runs keep that.
  keep_together: [recordings, near_copies]  # The groups of items that stay on one side of a split. Exact copies always do.
  ambiguous_labels: ask  # same or different: how to treat Anna and anna, or one label under two superclasses. ask stops the run.
  shared_names: ask  # same or different: how to treat a held-out class that has a training class's number. ask stops the run.
  validation: 0.15  # The validation data: a share of the training data, a folder, a trial list, a .bin file, or none.
  validation_like_test: true  # Where the test data has its own superclasses, cameras or trials, draw and score validation likewise.
  validation_documents: 1000  # Validation queries search among their own documents, and others of the corpus up to this many.
  validation_seed: null  # Draws the validation share anew, and leaves the test data alone. null follows split_seed.
  cv_folds: null  # Cut the training classes into this many folds, in place of a validation share.
  cv_fold: 0  # The fold to validate on, from 0.
  test: 0.2  # The share held out for testing, where the data brings no test part.
  test_sets: null  # Trial lists, .bin files or IJB folders to test on, by name: {lfw:lfw.bin,cfp_fp:cfp_fp.bin}.
  enrollment: null  # A list of the items of each enrolled model in the trials, such as Kaldi's spk2utt.
  metadata: null  # A table of classes or files, with the columns that evaluation.groups names.
  on_error: stop  # stop lists the unreadable files before training. skip leaves them out.
  encoding: null  # The encoding of the dataset's lists, such as shift_jis. null detects the usual ones.
  transform: null  # Your own change to each item, named by _target_.
  train_transform: null  # Your own change to each item of a training batch.
  channel: null  # For audio: the channel, from 0, or the table's column that names it. null takes the mean.
  vad: false  # For audio: keep only the speech, as Silero VAD finds it.
  align: false  # For photos: find the face in each, and align it by five landmarks.
  detector: null  # The ONNX file of YuNet, the face detector. null downloads it.

sampler:
  across_recordings: auto  # Take a group's items from different recordings, videos or cameras. auto does for sampler=distinct.

model:
  weights: null  # Start from this file, or from this run with its model and framing.
  backbone_lr_factor: auto  # The backbone's learning rate, as a share of optimizer.lr. 0 freezes it. auto slows transformers.
  freeze_batch_norm: false  # Keep batch norm's statistics, scales and shifts as they came.
  output_key: null  # The index or key of the embedding, where your own model returns a tuple or a dictionary.

trainer:
  steps: auto  # The number of training steps. auto is 600, within 3 to 100 epochs. 0 only scores the model.
  epochs: null  # A budget in place of steps. The sampler sets an epoch's length.
  minutes: null  # A budget in place of steps, which a short timing turns into steps.
  device: auto  # cpu, cuda, cuda:1 or mps. auto takes the fastest.
  precision: auto  # fp32, bf16 or fp16. auto takes bf16 where the hardware is fast at it.
  micro_batch_size: null  # The most items that the model takes at once. The loss still sees the whole batch.
  sync_batch_norm: true  # On several GPUs, take batch norm's statistics from the whole batch.
  clip_grad_norm: null  # The largest norm of the model's gradient. The loss's is not clipped.
  ema: null  # Keep a moving average of the weights, with this decay a step, such as 0.999.
  average_last: null  # Keep the mean of the weights at this many last validations.
  compile: false  # Train through torch.compile, which pays off in long runs.
  winograd: true  # Use faster 3x3 convolutions in fp32 on a CPU with AVX2. Rounding differs.
  eval_every: auto  # Validate at this interval of steps, and after the last. auto is usually 200.
  checkpoint_every: 200  # Write a checkpoint at this interval of steps.
  pause_at: null  # Validate, save and stop after this share of the steps. Resuming keeps the schedule.
  monitor: auto  # The validation metric that picks the best weights.
  loggers: []  # Further loggers: tensorboard, mlflow, wandb, or a class of your own.

large_margin:
  steps: 0  # The steps of large-margin fine-tuning, after the trainer's budget.
  crop_frames: null  # For audio: the length of a crop in fine-tuning. null keeps it.
  margin: null  # The loss's margin in large-margin fine-tuning. null keeps it.
  scale: null  # The loss's scale in large-margin fine-tuning. null keeps it.
  lr_factor: 0.1  # The highest learning rate of fine-tuning, as a share of optimizer.lr.

loader:
  workers: auto  # The number of processes that read batches.
  cache: true  # Decode each file once, into the cache folder. Results are the same without it.
  cache_gb: 20  # The most that decoded files may take in the cache, for all datasets together.

evaluation:
  batch_size: 256  # The number of items that are embedded at once.
  recall_at: [1, 5, 10]  # The ranks at which retrieval's recall is given.
  far: [0.01, 0.001]  # The false accept rates at which the true accept rate is given.
  fpir: []  # The shares of strangers named at which open-set identification is scored, such as [0.01].
  gallery_size: null  # The number of classes enrolled for fpir. null takes all.
  target_prior: 0.05  # The prior of a target pair, for the DCFs and for calibration.
  eer: interpolated  # closest takes the larger error rate where the two are closest, as voxceleb_trainer does.
  max_pairs: 1000000  # Verification scores all pairs up to this many, and a sample beyond.
  balance_classes: auto  # Give every class the same weight in verification. auto scores a trial list as it is given.
  across_recordings: true  # Count no match from the query's own recording in retrieval.
  min_false_accepts: 1  # A true accept rate is null where the pairs are too few for this many false accepts.
  groups: []  # Columns to give error rates by, such as [gender,age]. Clips have a duration.
  subtract_mean: false  # Subtract the training data's mean embedding from every embedding.
  as_norm: null  # Normalise each score by its items' scores with this many nearest training classes.
  items_per_class_mean: 100  # The most training items of a class that subtract_mean, as_norm and classification embed.
  folds: auto  # Give the accuracy over this many folds of the test trials. auto takes the list's own.
  ways: []  # The numbers of classes in a few-shot episode, such as [5,20].
  shots: [1]  # The numbers of examples of each class in a few-shot episode.
  episodes: 2000  # The number of few-shot episodes.
  crops: null  # For audio: the number of evenly spaced crops of a clip to score. null scores it whole.
  crop_frames: 400  # The length of each scored crop, in frames of 10 ms.
  flip: false  # For images: average each embedding with that of the mirror image.
  all_orientations: false  # For images: join the embeddings of all the orientations that training made classes of.
