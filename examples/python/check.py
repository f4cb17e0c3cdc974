"""Tests the module against other libraries: check.py LIBKERNELS_SO [numpy] [torch] [torch-cuda] [cupy]"""

import gc
import importlib
import importlib.util
import itertools
import resource
import sys
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy

specification = importlib.util.spec_from_file_location("kernels", sys.argv[1])
assert specification and specification.loader
kernels = importlib.util.module_from_spec(specification)
specification.loader.exec_module(kernels)

VALUES = numpy.linspace(-6, 6, 4 * 5 * 6, dtype=numpy.float32).reshape(4, 5, 6)


@dataclass
class Library:
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]
    from_dlpack: Callable[[Any], Any]
    new_stream: Callable[[], AbstractContextManager[Any]] = nullcontext


def library(name: str) -> Library:
    if name == "numpy":
        return Library(numpy.array, numpy.array, numpy.from_dlpack)
    if name == "cupy":
        cupy = importlib.import_module("cupy")
        stream = lambda: cupy.cuda.Stream(non_blocking=True)
        return Library(cupy.array, cupy.asnumpy, cupy.from_dlpack, stream)
    torch, device = importlib.import_module("torch"), {"torch": "cpu", "torch-cuda": "cuda"}[name]
    return Library(
        lambda array: torch.tensor(array, device=device),
        lambda tensor: tensor.cpu().numpy(),
        torch.from_dlpack,
        nullcontext if device == "cpu" else lambda: torch.cuda.stream(torch.cuda.Stream()),
    )


def assert_softplus(found: Any, given: Any) -> None:
    numpy.testing.assert_allclose(found, numpy.logaddexp(0, given.astype(float)), rtol=1e-6)


def assert_refused(words: str, call: Callable[[], object]) -> None:
    with numpy.testing.assert_raises_regex((ValueError, RuntimeError, BufferError), words):
        call()


def views_are_written_in_place(own: Library) -> None:
    views: list[Callable[[Any], Any]] = [
        lambda x: x,
        lambda x: x[1:, ::2, 1::3],
        lambda x: x.swapaxes(0, 2)[1],
        lambda x: x[:0],
        lambda x: x[0, 0, 0, ...],
    ]
    for view in views:
        x, wanted = own.upload(VALUES), VALUES.copy()
        assert_softplus(own.download(own.from_dlpack(kernels.softplus(view(x)))), view(wanted))
        kernels.leak(view(x), 0.5)
        view(wanted)[...] = numpy.where(view(wanted) < 0, view(wanted) / 2, view(wanted))
        numpy.testing.assert_array_equal(own.download(x), wanted)
    assert_refused("f64", lambda: kernels.softplus(own.upload(VALUES.astype(float))))
    assert_refused("int16", lambda: kernels.softplus(own.upload(VALUES.astype(numpy.int16))))


def either_side_may_be_dropped_first(own: Library) -> None:
    for order in itertools.permutations(["input", "result", "first"]):
        held = {"input": own.upload(VALUES)}
        held["result"] = kernels.softplus(held["input"])
        held["first"], last = own.from_dlpack(held["result"]), own.from_dlpack(held["result"])
        held["first"] *= 2
        for name in order:
            del held[name]
            gc.collect()
            # This would take memory that has been freed too soon.
            kernels.softplus(own.upload(-VALUES))
            assert_softplus(own.download(last) / 2, VALUES)


def streams_are_kept_in_order(own: Library) -> None:
    for _ in range(3):
        with own.new_stream():
            x = own.upload(numpy.zeros(1 << 22, numpy.float32))
            for _ in range(100):
                x -= 1 / 32
            kernels.leak(x, 2.0)
            y = own.from_dlpack(kernels.softplus(x))
            x *= 0
            for _ in range(100):
                x += y / 128
            del y
            kernels.softplus(x)
            wanted = numpy.logaddexp(0, -6.25) * 100 / 128
            numpy.testing.assert_allclose(own.download(x), wanted, rtol=1e-5)


def what_only_numpy_shows() -> None:
    x = VALUES.copy()
    assert_softplus(numpy.from_dlpack(kernels.softplus(x[::-1, :, ::-2])), x[::-1, :, ::-2])
    x.flags.writeable = False
    assert_softplus(numpy.from_dlpack(kernels.softplus(x)), x)
    assert_refused("read-only", lambda: kernels.leak(x, 0.5))  # noqa: F821
    alive = weakref.ref(x)
    del x
    assert alive() is None
    # 2 GiB of results, of which some are consumed and some are not.
    large, before = numpy.ones(1 << 22, numpy.float32), resource.getrusage(resource.RUSAGE_SELF)
    for _ in range(64):
        numpy.from_dlpack(kernels.softplus(large))
        kernels.softplus(large).__dlpack__(max_version=(1, 0))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.ru_maxrss < 500_000


for name in sys.argv[2:] or ["numpy"]:
    for check in (
        views_are_written_in_place,
        either_side_may_be_dropped_first,
        streams_are_kept_in_order,
    ):
        check(library(name))
    if name == "numpy":
        what_only_numpy_shows()
    print(f"{name}: passed")
