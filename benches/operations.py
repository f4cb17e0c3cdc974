"""The peers' side of the `operations` benchmark: one request on each line, one reply to each.

versions
inputs FOLDER ROWS COLUMNS STEP AXIS  loads what operations.rs has written
warm NAME...                          compiles CuPy's kernels, several at a time
prepare NAME                          replies with the faster peer, the result's size, and samples
time REPEATS                          runs what was prepared, and replies with the seconds

The argument is `gpu`, for PyTorch and CuPy, or `cpu`, for PyTorch and NumPy with SciPy.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# OpenMP's threads spin for this many milliseconds after a call, and would slow whoever comes next.
SPINNING = 2
os.environ["KMP_BLOCKTIME"] = str(SPINNING)

import numpy
import torch

ON_GPU = sys.argv[1:] != ["cpu"]
if ON_GPU:
    import cupy as xp
    from cupyx.scipy import special
else:
    import numpy as xp  # type: ignore[no-redef, unused-ignore]
    from scipy import special  # type: ignore[no-redef, unused-ignore]

DEVICE = "cuda" if ON_GPU else "cpu"
SAMPLES = 257
Work = Callable[[], Any]


class Inputs:
    """As in cases.rs, for one of the two libraries."""

    def __init__(self, convert: Callable[[Any], Any], folder: str, *numbers: str) -> None:
        rows, columns, step, self.axis = map(int, numbers)

        def load(name: str, dtype: str, *shape: int) -> Any:
            return convert(numpy.fromfile(f"{folder}/{name}", dtype).reshape(shape))

        self.shape, self.size = (rows, columns), rows * columns
        self.len = self.shape[self.axis]
        self.x, self.y = (load(n, "f4", rows, columns * step)[:, ::step] for n in "xy")
        self.index = load("index", "i8", rows, columns)
        self.by_index = convert(
            numpy.fromfile(f"{folder}/index", "i8").astype("f4").reshape(rows, columns)
        )
        self.flat_index = self.index.reshape(-1)
        self.positions = self.flat_index[: self.len]
        self.mask, self.positive, self.bins = self.x > 0, abs(self.x), self.flat_index % 1000
        self.near_one = self.x * 1e-4 + 1
        self.other = (self.y[:, :1] if self.axis else self.y[:1]) + 0
        self.flat = self.x.reshape(-1)
        self.edges = load("edges", "f4", 1000)
        self.points = self.flat[: min(self.size, 4096 * 128)].reshape(-1, 128)
        self.window = load("window", "f4", 512)


def add_at(v: Inputs, len: int, indices: Any, values: Any) -> Any:
    sums = xp.zeros(len, "f4")
    xp.add.at(sums, indices, values)
    return sums


def put_along(v: Inputs, values: Any) -> Any:
    target = xp.zeros(v.shape, "f4")
    xp.put_along_axis(target, v.index, values, v.axis)
    return target


def zeros(*shape: int) -> Any:
    return torch.zeros(shape, device=DEVICE)


generator = xp.random.default_rng(1)
Formula = Callable[[Inputs], Any] | None
F = torch.nn.functional

# PyTorch's formula, and NumPy's or CuPy's.
FORMULAS: dict[str, tuple[Formula, Formula]] = {
    "add": (lambda v: v.x + v.y, lambda v: v.x + v.y),
    "scale": (lambda v: v.x * 1.5, lambda v: v.x * 1.5),
    "broadcast": (lambda v: v.x - v.other, lambda v: v.x - v.other),
    "greater": (lambda v: v.x > v.y, lambda v: v.x > v.y),
    "select": (lambda v: torch.where(v.mask, v.x, v.y), lambda v: xp.where(v.mask, v.x, v.y)),
    "to_f16": (lambda v: v.x.half(), lambda v: v.x.astype("f2")),
    "floor_div": (lambda v: v.x // 0.375, lambda v: v.x // 0.375),
    "xor": (lambda v: v.index ^ 5, lambda v: v.index ^ 5),
    "exp": (lambda v: v.x.exp(), lambda v: xp.exp(v.x)),
    "ln": (lambda v: v.positive.log(), lambda v: xp.log(v.positive)),
    "sin": (lambda v: v.x.sin(), lambda v: xp.sin(v.x)),
    "tanh": (lambda v: v.x.tanh(), lambda v: xp.tanh(v.x)),
    "powf": (lambda v: v.positive**1.7, lambda v: v.positive**1.7),
    "erf": (lambda v: v.x.erf(), lambda v: special.erf(v.x)),
    "log_gamma": (lambda v: v.positive.lgamma(), lambda v: special.gammaln(v.positive)),
    "gelu_kernel": (lambda v: F.gelu(v.x, approximate="tanh"), None),
    "sum": (lambda v: v.x.sum(v.axis), lambda v: v.x.sum(v.axis)),
    "max": (lambda v: v.x.amax(v.axis), lambda v: v.x.max(v.axis)),
    "argmax": (lambda v: v.x.argmax(v.axis), lambda v: v.x.argmax(v.axis)),
    "prod": (lambda v: v.near_one.prod(v.axis), lambda v: v.near_one.prod(v.axis)),
    "var": (lambda v: v.x.var(v.axis), lambda v: v.x.var(v.axis, ddof=1)),
    "log_sum_exp": (lambda v: v.x.logsumexp(v.axis), None),
    "softmax": (lambda v: v.x.softmax(v.axis), None),
    "log_softmax": (lambda v: v.x.log_softmax(v.axis), None),
    "cumsum": (lambda v: v.x.cumsum(v.axis), lambda v: v.x.cumsum(v.axis)),
    "cumprod": (lambda v: v.near_one.cumprod(v.axis), lambda v: v.near_one.cumprod(v.axis)),
    "sort": (lambda v: v.x.sort(v.axis)[0], lambda v: xp.sort(v.x, v.axis)),
    "argsort": (lambda v: v.x.argsort(dim=v.axis, stable=True), lambda v: v.x.argsort(v.axis)),
    "top_k": (lambda v: v.x.topk(10, v.axis)[0], None),
    "median": (
        lambda v: v.x.median(v.axis)[0],
        None if ON_GPU else lambda v: xp.median(v.x, v.axis),
    ),
    "take": (
        lambda v: v.x.index_select(v.axis, v.positions),
        lambda v: v.x.take(v.positions, v.axis),
    ),
    "take_rows": (
        lambda v: v.x.index_select(0, v.bins[: v.shape[0]] % v.shape[0]),
        lambda v: v.x.take(v.bins[: v.shape[0]] % v.shape[0], 0),
    ),
    "take_along": (
        lambda v: v.x.gather(v.axis, v.index),
        lambda v: xp.take_along_axis(v.x, v.index, v.axis),
    ),
    "put_value": (
        lambda v: zeros(*v.shape).scatter_(v.axis, v.index, 1),
        lambda v: put_along(v, 1),
    ),
    "put_along": (
        lambda v: zeros(*v.shape).scatter_(v.axis, v.index, v.by_index),
        lambda v: put_along(v, v.by_index),
    ),
    "index_add": (lambda v: zeros(*v.shape).index_add_(v.axis, v.positions, v.x), None),
    "index_add_1000": (
        lambda v: zeros(1000).index_add_(0, v.bins, v.flat),
        lambda v: add_at(v, 1000, v.bins, v.flat),
    ),
    "roll": (lambda v: v.x.roll(5, v.axis), lambda v: xp.roll(v.x, 5, v.axis)),
    "diff": (lambda v: v.x.diff(dim=v.axis), lambda v: xp.diff(v.x, axis=v.axis)),
    "repeat": (lambda v: v.x.repeat_interleave(2, v.axis), lambda v: v.x.repeat(2, v.axis)),
    "stack": (lambda v: torch.stack([v.x, v.y], v.axis), lambda v: xp.stack([v.x, v.y], v.axis)),
    "transpose": (lambda v: v.x.T.contiguous(), lambda v: xp.ascontiguousarray(v.x.T)),
    "tile": (lambda v: v.x.tile(2, 2), lambda v: xp.tile(v.x, (2, 2))),
    "pad": (lambda v: F.pad(v.x[None], (3,) * 4, "reflect"), lambda v: xp.pad(v.x, 3, "reflect")),
    "tril": (lambda v: v.x.tril(), lambda v: xp.tril(v.x)),
    "extract": (lambda v: v.x[v.mask], lambda v: v.x[v.mask]),
    "nonzero": (lambda v: v.mask.nonzero(as_tuple=True)[1], lambda v: v.mask.nonzero()[1]),
    "unique": (lambda v: v.x.unique(), lambda v: xp.unique(v.x)),
    "search_sorted": (
        lambda v: torch.searchsorted(v.edges, v.flat),
        lambda v: xp.searchsorted(v.edges, v.flat),
    ),
    "histogram": (lambda v: v.x.histc(128, -4, 4), lambda v: xp.histogram(v.x, 128, (-4, 4))[0]),
    "bincount": (lambda v: v.bins.bincount(), lambda v: xp.bincount(v.bins)),
    "uniform": (
        lambda v: torch.rand(v.shape, device=DEVICE),
        lambda v: generator.random(v.shape, "f4"),
    ),
    "normal": (
        lambda v: torch.randn(v.shape, device=DEVICE),
        lambda v: generator.standard_normal(v.shape, "f4"),
    ),
    "integers": (
        lambda v: torch.randint(1000, v.shape, device=DEVICE),
        lambda v: generator.integers(0, 1000, v.shape),
    ),
    "permutation": (
        lambda v: torch.randperm(v.size, device=DEVICE),
        lambda v: xp.random.permutation(v.size),
    ),
    "distances": (lambda v: torch.cdist(v.points[::2], v.points[1::2]), None),
    "einsum": (
        lambda v: torch.einsum("ij,kj,kl->il", v.points, v.points, v.points),
        lambda v: xp.einsum("ij,kj,kl->il", v.points, v.points, v.points, optimize=True),
    ),
    "stft": (
        lambda v: (
            torch.stft(v.flat, 512, 256, window=v.window, center=False, return_complex=True).abs().T
        ),
        None,
    ),
}


def median(v: Inputs) -> Any:
    """PyTorch's own gives the lower of the middle two."""
    return v.x.sort(v.axis)[0].narrow(v.axis, v.len // 2 - 1, 2).mean(v.axis)


# What the results are checked against, where PyTorch's formula above has another meaning or fewer digits.
REFERENCES: dict[str, Formula] = {
    "median": median,
    "prod": lambda v: v.near_one.double().prod(v.axis),
    "cumsum": lambda v: v.x.movedim(v.axis, 1).contiguous().double().cumsum(1).movedim(1, v.axis),
    "cumprod": lambda v: (
        v.near_one.movedim(v.axis, 1).contiguous().double().cumprod(1).movedim(1, v.axis)
    ),
    "softmax": lambda v: (v.x - v.x.logsumexp(v.axis, keepdim=True)).exp(),
    "log_softmax": lambda v: v.x - v.x.logsumexp(v.axis, keepdim=True),
}


def seconds(work: Work, repeats: int) -> float:
    def clock() -> float:
        if ON_GPU:
            torch.cuda.synchronize()
        return time.perf_counter()

    start = clock()
    for _ in range(repeats):
        work()
    return clock() - start


def estimate(work: Work) -> float:
    first = seconds(work, 1)
    once = first if first > 0.5 else seconds(work, 1)
    repeats = int(0.003 / once)
    return seconds(work, repeats) / repeats if repeats else once


def prepare(name: str, inputs: list[Inputs]) -> Work:
    def bound(formula: Callable[[Inputs], Any], own: Inputs) -> Work:
        return lambda: formula(own)

    names = ("PyTorch", "CuPy" if ON_GPU else "NumPy")
    peers = zip(names, FORMULAS[name], inputs, strict=True)
    works = {peer: bound(formula, own) for peer, formula, own in peers if formula}
    best = min(works, key=lambda peer: estimate(works[peer]))
    reference = REFERENCES.get(name)
    result = (reference(inputs[0]) if reference else works["PyTorch"]()).reshape(-1)
    print(best, len(result), *result[:: len(result) // SAMPLES | 1].double().tolist())
    return works[best]


def main() -> None:
    work: Work = list
    inputs: list[Inputs] = []
    for line in sys.stdin:
        command, *arguments = line.split()
        if command == "versions":
            print(f"PyTorch {torch.__version__}, {xp.__name__} {xp.__version__}")
        elif command == "inputs":
            converters = (lambda array: torch.from_numpy(array).to(DEVICE), xp.asarray)
            inputs = [Inputs(convert, *arguments) for convert in converters]
            print("ready")
        elif command == "warm":
            formulas = filter(None, (FORMULAS[name][1] for name in arguments if ON_GPU))
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda formula: formula(inputs[1]).size, formulas))  # noqa: B023
            print("ready")
        elif command == "prepare":
            work = prepare(arguments[0], inputs)
        else:
            taken = seconds(work, int(arguments[0]))
            time.sleep(0 if ON_GPU else SPINNING / 1000)
            print(taken)


if __name__ == "__main__":
    main()
