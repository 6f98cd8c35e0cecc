"""Run folders with chosen scores, made by editing the files of a real run."""

import copy
import json
import shutil

import yaml


class Sweep:
    def __init__(self, template, folder):
        self.template, self.folder = template, folder
        self.metrics = json.loads((template / "metrics.json").read_text())
        self.config = yaml.safe_load((template / "config.yaml").read_text())

    def add_splits(self, sampler, scores, settings=None, seed=None, **records):
        """A run on each of so many validation splits, each with a seed of its own unless one is given."""
        for split, score in enumerate(scores):
            data = self.metrics["data"] | {"fingerprint": f"split{split}"}
            drawn = (settings or {}) | {"dataset.validation_seed": split}
            self.add(sampler, [score], drawn, seeds=[split if seed is None else seed], data=data, **records)

    def add(self, sampler, scores, settings=None, metric="map_at_r", seeds=None, **records):
        """A run for each score. On the test data it has 1 less that, so a ranking by test would show."""
        paths = []
        for seed, score in zip(seeds or range(len(scores)), scores, strict=True):
            path = self.folder / f"run{len(list(self.folder.glob('run*'))):03}"
            path.mkdir(parents=True)
            for name in ("history.csv", "test_detail.json"):
                shutil.copy(self.template / name, path)
            config, metrics = copy.deepcopy((self.config, self.metrics))
            config["seed"] = seed
            for key, value in (settings or {}).items():
                section, _, name = key.rpartition(".")
                (config[section] if section else config)[name] = value
            typed = {"sampler": sampler, **(settings or {}), "seed": seed}
            metrics |= {
                "sampler": sampler,
                "seed": seed,
                "overrides": [f"{k}={v}" for k, v in typed.items()],
                **records,
            }
            metrics["validation"][metric], metrics["test"][metric] = score, 1 - score
            if "validation" in records:
                metrics["validation"] = {}
            (path / "config.yaml").write_text(yaml.safe_dump(config))
            (path / "metrics.json").write_text(json.dumps(metrics))
            paths.append(path)
        return paths
