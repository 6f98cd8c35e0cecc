site_name: batchlab
site_description: Train embeddings, and find out which batch sampler suits your data.
use_directory_urls: false  # So that links also work when site/index.html is opened as a file.
watch: [README.md, CHANGELOG.md, src]
extra_css: [site.css]
hooks: [scripts/mkdocs_hooks.py]

theme:
  name: material
  font: false  # The theme would load its fonts from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

plugins:
  - search:
      separator: '[\s\-,:=\[\]()"`/]+|\.(?!\d)'  # So that "ema" finds trainer.ema=0.999.
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: public
            inherited_members: false
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.tilde:
      subscript: false
  - toc:
      permalink: true
      toc_depth: 3

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Data: [data.md, splits.md, images.md, speakers.md, text.md, pairs.md, baselines.md]
  - Train and score: [training.md, evaluation.md, scaling.md]
  - Choose a sampler: [samplers.md, choosing.md, comparing.md, selection.md]
  - Use a model: [using.md, cleaning.md]
  - Write code: [own-loop.md, extending.md, architecture.md]
  - Reference: [configuration.md, reference.md, outputs.md, api.md, performance.md, changelog.md]
