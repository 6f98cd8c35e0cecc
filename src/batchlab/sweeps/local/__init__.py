"""`hydra/launcher=local`: a sweep's jobs side by side, in processes that last as long as the sweep."""
