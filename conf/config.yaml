# Every setting of a run. Change one with KEY=VALUE, and a whole group with its name: sampler=meta.
defaults:
  - _self_
  - augment: affine
  - dataset: glyphs
  - sampler: m_per_class
  - model: auto
  - loss: default
  - optimizer: adamw
  - schedule: cosine
  - experiment: null
  - override hydra/job_logging: none

seed: 0
batch_size: auto  # Items in a batch: 128, or fewer if the data has too few classes to fill that.
group_size: auto  # Items of a class that go together, for the samplers that make groups: usually 4.

dataset:
  split: auto  # classes: score unseen classes. items: score unseen items of the same classes.
  split_seed: 0  # Apart from seed, so that all runs on this data share one split.
  split_version: 2  # 1 splits as batchlab 0.1 did, leaks included. Runs that it began keep that.
  keep_together: [recordings, near_copies]  # What stays on one side of every split, as exact copies always do.
  ambiguous_labels: ask  # Whether Anna and anna, or one label under two superclasses, are the same class or different.
  shared_names: ask  # Whether a held-out class with a training class's number, such as 7, is the same or different.
  validation: 0.15  # A share of the training data, a folder, a trial list, a .bin file, or none.
  validation_seed: null  # Draws that share anew, and leaves the test data alone. null follows split_seed.
  cv_folds: null  # In place of that share, cut the training classes into so many folds,
  cv_fold: 0  # and validate on this one.
  test: 0.2  # The share held out, where the data brings no test set of its own.
  test_sets: null  # Trial lists, .bin files or IJB folders to test on, by name: {lfw:lfw.bin,cfp_fp:cfp_fp.bin}.
  enrollment: null  # A list of the items of each model that the trials name, such as Kaldi's spk2utt.
  metadata: null  # A table of classes or files, with the columns that evaluation.groups names.
  on_error: stop  # Files that can't be read are listed before training. skip leaves them out.
  encoding: null  # Of the dataset's lists, such as shift_jis. null tells UTF-8, UTF-16 and Windows-1252 apart.
  align: false  # Find the face in each photo, and align it by five landmarks.
  detector: null  # The ONNX file of YuNet, which finds them. null downloads it.
  channel: null  # For audio: take this one, from 0, or that which this column of a table names. null takes their mean.
  vad: false  # For audio: keep only the speech.
  transform: null  # Your own change to each item, by _target_.
  train_transform: null  # The same, for training batches only.

sampler:
  across_recordings: false  # Take a group's items from different recordings, videos or cameras, where the data has them.

model:
  weights: null  # Start from this file, or from this run with its model and framing.
  backbone_lr_factor: 1  # The rate of a model's backbone, as a share of optimizer.lr. 0 freezes its parameters.
  freeze_batch_norm: false  # Keep the statistics, scales and shifts that the weights came with.
  output_key: null  # Where a model of your own returns a tuple or a dictionary: the place or the key of the embedding.

trainer:
  steps: 600  # 0 only scores the model.
  epochs: null  # In place of steps. An epoch's length depends on the sampler.
  device: auto  # cpu, cuda, cuda:1 or mps.
  precision: auto  # fp32, bf16 or fp16. auto takes bf16 where the hardware is fast at it.
  micro_batch_size: null  # The most items that the model takes at once. The loss still sees the whole batch.
  clip_grad_norm: null  # The most that the length of the model's gradient may be. The loss's own is not clipped.
  ema: null  # Score and keep a moving average of the weights, with this decay a step, such as 0.999.
  average_last: null  # Or their mean over so many last validations.
  compile: false  # Train through torch.compile, which pays off in long runs.
  winograd: true  # Faster 3x3 convolutions, for training in fp32 on a CPU with AVX2. Results differ by rounding.
  eval_every: 200  # In steps, and always after the last.
  checkpoint_every: 200
  monitor: auto  # The validation metric that picks the best weights.
  loggers: []  # Where the settings, steps and scores also go: tensorboard, mlflow, wandb, or a class of your own.
  tensorboard: false  # The same as listing it there.

large_margin:  # Fine-tuning as a last stage, after the budget.
  steps: 0
  crop_frames: null  # For audio: longer crops. null keeps this, and the next two, as they were.
  margin: null
  scale: null
  lr_factor: 0.1  # Its highest rate, as a share of optimizer.lr.

loader:
  workers: auto  # Processes that read batches. Results are the same for any number.
  cache: true  # Decode each file once, into the cache folder. Results are the same without.
  cache_gb: 20  # The most that decoded files may take there, for all datasets together.

evaluation:
  batch_size: 256
  recall_at: [1, 5, 10]
  far: [0.01, 0.001]  # The false accept rates at which the true accept rate is given.
  fpir: []  # The shares of strangers named at which the share of known items found is given, such as [0.01].
  gallery_size: null  # The classes that are enrolled for that. null takes all.
  target_prior: 0.05  # For the DCFs, and for calibration.
  eer: interpolated  # Or closest: the larger error rate where the two are closest, as voxceleb_trainer has it.
  max_pairs: 1000000  # Verification scores all pairs up to this many, and a fixed sample beyond.
  balance_classes: auto  # Every class weighs the same in verification. auto scores a trial list as it is given.
  across_recordings: true  # In retrieval too, a match from the query's own recording does not count.
  min_false_accepts: 1  # A true accept rate is null where the pairs are too few for so many false accepts at its rate.
  groups: []  # Error rates by each of these columns, such as [gender,age]. Clips have a duration.
  crops: null  # For audio: score so many evenly spaced crops of a clip. null scores it whole.
  crop_frames: 400  # Their length, in frames of 10 ms.
  subtract_mean: false  # Take the training data's mean embedding from every other.
  as_norm: null  # Normalise a pair's score by its items' scores with so many nearest training classes.
  items_per_class_mean: 100  # The most training items of a class that those two, and classification, embed.
  flip: false  # For images: average each embedding with that of the mirror image.
  all_orientations: false  # Join the embeddings of an image in all the orientations that training made classes of.
  folds: auto  # Accuracy over so many folds of the test trials. auto takes the list's own, as LFW's pairs.txt has.
  ways: []  # Few-shot accuracy among so many classes, such as [5,20],
  shots: [1]  # from so many examples of each,
  episodes: 2000  # over so many episodes.

hydra:
  output_subdir: null  # The run folder has its own config.yaml.
  hydra_logging:
    root:
      level: WARNING  # Or each request of a library that fetches weights is printed.
    loggers:
      hydra:
        level: INFO
      hydra_plugins:
        level: INFO
  callbacks:
    report:
      _target_: batchlab.sweeps.SweepWatcher
  job:
    name: train
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}
  sweep:
    dir: outputs/sweeps/${now:%Y-%m-%d}/${now:%H-%M-%S}
    subdir: ${job_name:}
