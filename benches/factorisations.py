"""The peers' side of the benchmark `factorisations`: one request on each line, one reply to each.

versions
prepare FUNCTION DTYPE SHAPE...  tries each peer, keeps the fastest, and replies with its name
time REPEATS                     runs that, and replies with the seconds

The argument is `cpu` or `gpu`.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
import scipy.linalg

ON_GPU = sys.argv[1] == "gpu"
if ON_GPU:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import cupy
    import jax
    import torch

Work = Callable[[], object]


def operands(function: str, dtype: str, shape: list[int]) -> list[Any]:
    generator, kind = numpy.random.default_rng(), {"f32": "float32", "f64": "float64"}[dtype]
    a, b = (generator.uniform(-1, 1, own) for own in (shape, [*shape[:-1], 1]))
    if function in ("cholesky", "eigh"):
        a = a + a.swapaxes(-1, -2)
    if function in ("solve", "cholesky", "eigh"):
        a = a + 2 * shape[-1] * numpy.eye(shape[-1])
    return [own.astype(kind) for own in ([a, b] if function == "solve" else [a])]


def candidates(function: str, given: list[Any]) -> dict[str, Work]:
    if ON_GPU:
        compiled = jax.jit(getattr(jax.numpy.linalg, function))
        on_jax = [jax.numpy.asarray(own) for own in given]
        on_torch = [torch.from_numpy(own).cuda() for own in given]
        return {
            "PyTorch": partial(getattr(torch.linalg, function), *on_torch),
            "CuPy": partial(getattr(cupy.linalg, function), *map(cupy.asarray, given)),
            "JAX": lambda: jax.block_until_ready(compiled(*on_jax)),
        }
    if given[0].ndim > 2:
        return {"NumPy": partial(getattr(numpy.linalg, function), *given)}
    options = {"driver": "evd"} if function == "eigh" else {}
    name = "lu_factor" if function == "lu" else function
    return {"SciPy": partial(getattr(scipy.linalg, name), *given, **options)}


def seconds(work: Work, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    if ON_GPU:
        torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    # OpenBLAS's threads spin for a while, on the cores that the other side is about to use.
    time.sleep(0 if ON_GPU else 0.15)
    return elapsed


def trial(work: Work) -> float:
    """The first call may compile, and a slow one is repeated only once."""
    first = seconds(work, 1)
    return seconds(work, 5) / 5 if first < 0.05 else seconds(work, 1)


def main() -> None:
    work: Work = list
    for line in sys.stdin:
        command, *arguments = line.split()
        if command == "versions" and ON_GPU:
            print(f"PyTorch {torch.__version__}, CuPy {cupy.__version__}, JAX {jax.__version__}")
        elif command == "versions":
            print(f"SciPy {scipy.__version__}, NumPy {numpy.__version__}")
        elif command == "time":
            print(seconds(work, int(arguments[0])))
        else:
            function, dtype, *shape = arguments
            found = candidates(function, operands(function, dtype, list(map(int, shape))))
            name = min(found, key=lambda own: trial(found[own])) if ON_GPU else next(iter(found))
            work = found[name]
            print(name)


if __name__ == "__main__":
    main()
