"""The peers' side of the benchmarks `factorisations` and `large-solvers`. Each line is a request.

versions
prepare FUNCTION DTYPE SHAPE...  tries each peer, keeps the fastest, and replies with its name
time REPEATS                     runs that, and replies with the seconds

The argument is `cpu` or `gpu`.
"""

import math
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
    # JAX never gives memory back, and the others need theirs.
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.33"
    import cupy
    import cupy.cublas
    import cupyx.scipy.linalg
    import jax
    import torch

    # Its defaults are TF32, and no double precision.
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", True)

Work = Callable[[], object]


def operands(function: str, dtype: str, shape: list[int]) -> list[Any]:
    """They are made where they are used, since the largest have gigabytes."""
    arrays, kind = cupy if ON_GPU else numpy, {"f32": "float32", "f64": "float64"}[dtype]
    generator = arrays.random.default_rng()
    widths = (shape[-1], shape[-1] if function == "trsm" else 1)
    a, b = (2 * generator.random((*shape[:-1], width), dtype=kind) - 1 for width in widths)
    if function in ("cholesky", "eigh"):
        a = a + a.swapaxes(-1, -2)
    if function in ("solve", "cholesky", "eigh", "trsm"):
        diagonal = arrays.arange(shape[-1])
        a[..., diagonal, diagonal] += 2 * shape[-1]
    return [a, b] if function in ("solve", "trsm", "lstsq") else [a]


def on_gpu(function: str, given: list[Any]) -> dict[str, Work]:
    cupy.cuda.Device().synchronize()
    special: dict[str, tuple[Any, Any, Any]] = {
        "syrk": (lambda a: a @ a.T, lambda a: cupy.cublas.syrk("N", a), lambda a: a @ a.T),
        "trsm": (
            partial(torch.linalg.solve_triangular, upper=True),
            cupyx.scipy.linalg.solve_triangular,
            jax.scipy.linalg.solve_triangular,
        ),
        "lu": (torch.linalg.lu_factor, cupyx.scipy.linalg.lu_factor, jax.scipy.linalg.lu_factor),
    }
    libraries = (torch.linalg, cupy.linalg, jax.numpy.linalg)
    of_torch, of_cupy, of_jax = special.get(function) or (
        getattr(own, function) for own in libraries
    )
    compiled, on_jax = jax.jit(of_jax), [jax.numpy.from_dlpack(own) for own in given]
    return {
        "PyTorch": partial(of_torch, *map(torch.from_dlpack, given)),
        "CuPy": partial(of_cupy, *given),
        "JAX": lambda: jax.block_until_ready(compiled(*on_jax)),
    }


def on_cpu(function: str, given: list[Any]) -> dict[str, Work]:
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
    try:
        seconds(work, 1)
        taken = seconds(work, 1)
        taken = seconds(work, 10) / 10 if taken < 0.01 else taken
    except (RuntimeError, MemoryError) as error:
        # cuSOLVER refuses some very large batches.
        print(f"a peer fails: {error!s:.100}", file=sys.stderr)
        taken = math.inf
    # The others need the memory.
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()
    return taken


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
            given = operands(function, dtype, list(map(int, shape)))
            found = (on_gpu if ON_GPU else on_cpu)(function, given)
            name = min(found, key=lambda own: trial(found[own])) if ON_GPU else next(iter(found))
            work = found[name]
            print(name)


if __name__ == "__main__":
    main()
