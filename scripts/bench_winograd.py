"""Time a forward and backward pass in fp32 on the CPU, with `trainer.winograd` and without.

    python scripts/bench_winograd.py [--compile]

With --compile, also through torch.compile, which takes a few minutes.
"""

import statistics
from dataclasses import replace

import torch
from measuring import arguments, print_machine, seconds

from batchlab.compute.devices import Compute
from batchlab.models import ResNet18, ResNetSE34L

WORK = {
    "resnet18 on 64 pictures of 112 px": (lambda: ResNet18((3, 112, 112)), (64, 3, 112, 112)),
    "resnetse34l on 64 crops of 2 s": (ResNetSE34L, (64, 32240)),
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--compile", action="store_true")
    plain = replace(Compute.choose("cpu", "fp32"), winograd=False)
    ways = {"without": plain, "winograd": replace(plain, winograd=True)}
    ways |= {"compiled": replace(plain, compile=True)} if parser.parse_args().compile else {}
    print_machine()
    with plain.tune():
        for name, (model, shape) in WORK.items():
            inputs, passes = torch.rand(shape), [way.training_pass(way.place(model())) for way in ways.values()]
            rounds = [[seconds(lambda f=f, x=inputs: f(x).sum().backward()) for f in passes] for _ in range(6)]
            times = dict(zip(ways, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))
            print(f"{name}: " + ", ".join(f"{way} {t:.2f} s ({times['without'] / t:.2f}x)" for way, t in times.items()))


if __name__ == "__main__":
    main()
