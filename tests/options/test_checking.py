import enum
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pytest
import torch

import batchlab
from batchlab.options.checking import check_options


def test_a_users_own_signature_is_the_schema():
    class Base:
        def __init__(self, depth: "int | None" = 2): ...

    class Mine(Base):
        def __init__(self, rate: float, sizes: tuple[int, ...] = (1,), **others): ...

    check_options(Mine, {"rate": 1, "sizes": [2, 3], "depth": None}, "model")
    for options, message in [
        ({}, r"\+model\.rate=0\.1"),
        ({"rate": 1, "sizes": [2.5]}, r"model\.sizes=\[1\]"),
        ({"rate": 1, "depth": "deep"}, r"model\.depth=2"),
        ({"rate": 1, "dept": 1}, r"mean model\.depth"),
    ]:
        with pytest.raises(batchlab.UserError, match=message):
            check_options(Mine, options, "model")


@pytest.mark.parametrize(
    ("hint", "accepted", "refused", "wanted"),
    [
        (int, [3], [True, 3.0, "3", None], "a whole number, such as x=10"),
        (float | torch.Tensor, [3, 0.5], [True, "0.5", [1]], "a number, such as x=0.1"),
        (bool, [False], [0, "no"], "true or false"),
        (Path | None, ["a/b", "\udcff", None], [3], "a path or null, such as x=./PATH"),
        (int | Literal["auto", "all"], [3, "all"], ["none"], "a whole number or auto or all"),
        (Sequence[int], [[], [1, 2]], [1, "12", [1, "2"]], r"a list \(each entry a whole number\)"),
        (tuple[int], [[1, 2, 3]], [[0.5]], "a list"),
        (list[Callable], [[{"_target_": "a.B"}]], ["a"], "a list,"),
        (Mapping[str, int], [{}, {"a": 0.5}], [[1]], "a mapping"),
        (int | enum.IntEnum("Mode", "FAST"), [3, "fast"], [], ""),
        ("Unknown | None", ["anything"], [], ""),
    ],
)
def test_each_type_takes_what_stands_for_it_in_yaml(hint, accepted, refused, wanted):
    def build(x: hint): ...

    for value in accepted:
        check_options(build, {"x": value}, "")
    for value in refused:
        with pytest.raises(batchlab.UserError, match=f"must be {wanted}"):
            check_options(build, {"x": value}, "")
