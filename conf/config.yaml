# Change a setting with KEY=VALUE, and a whole group with its name: sampler=meta. common.yaml lists the settings that
# go with every choice. To give one another default, set it in this file.
defaults:
  - common
  - _self_
  - augment: affine
  - dataset: glyphs
  - sampler: auto
  - model: auto
  - loss: auto
  - optimizer: adamw
  - schedule: cosine
  - experiment: null
  - override hydra/job_logging: none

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
