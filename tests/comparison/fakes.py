"""Run folders with chosen scores, made by editing the files of a real run."""

import json

import yaml

DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class Sweep:
    def __init__(self, template, folder):
        self.folder = folder
        self.metrics = json.loads((template / "metrics.json").read_text())
        self.config = yaml.safe_load((template / "config.yaml").read_text())
        self.history = (template / "history.csv").read_text()
        detail = json.loads((template / "test_detail.json").read_text())
        # The resamplings of the other metrics would take most of the time that reading a run takes.
        detail["bootstrap"]["changes"] = {"map_at_r": detail["bootstrap"]["changes"]["map_at_r"]}
        self.detail = json.dumps(detail)

    def add_splits(self, sampler, scores, settings=None, seed=None, **records):
        """Add a run for each score, each on its own validation split, and with its own seed unless one is given."""
        for split, score in enumerate(scores):
            data = self.metrics["data"] | {"fingerprint": f"split{split}"}
            drawn = (settings or {}) | {"dataset.validation_seed": split}
            self.add(sampler, [score], drawn, seeds=[split if seed is None else seed], data=data, **records)

    def add(self, sampler, scores, settings=None, metric="map_at_r", seeds=None, **records):
        """Add a run for each validation score. Its test score is 1 minus that, so a ranking by test would show."""
        paths = []
        for seed, score in zip(seeds or range(len(scores)), scores, strict=True):
            path = self.folder / f"run{len(list(self.folder.glob('run*'))):03}"
            path.mkdir(parents=True)
            (path / "history.csv").write_text(self.history)
            (path / "test_detail.json").write_text(self.detail)
            config, metrics = json.loads(json.dumps([self.config, self.metrics]))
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
            (path / "config.yaml").write_text(yaml.dump(config, Dumper=DUMPER))
            (path / "metrics.json").write_text(json.dumps(metrics))
            paths.append(path)
        return paths
