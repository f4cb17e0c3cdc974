"""The peers' side of the benchmarks: one request on each line, one reply to each.

versions
product DTYPE M N K [BATCH]        prepares a product of tensors on the GPU
error DTYPE normal|positive M N K  replies with the relative error of such a product
add N                              prepares a sum of two f32 vectors
fft FUNCTION DTYPE AXES SHAPE...   prepares a transform of the last AXES axes
formula NAME N                     prepares one of FORMULAS on two f32 matrices
host_product DTYPE N               prepares a CuPy product, host arrays in and out
upload BYTES                       prepares a PyTorch copy from pageable memory
download BYTES new|existing        prepares one to pageable memory
sparse_product DTYPE PATTERN SIZE  prepares a sparse matrix times a vector
factorise FUNCTION DTYPE N         prepares one of CuPy's lu, cholesky, eigh and eigvalsh
conjugate_gradient SIDE            prepares a Poisson solve
iterations                         replies with those of that solve
time REPEATS                       runs what was prepared, and replies with the seconds

With the argument `cpu`, it needs only SciPy, and has only the sparse requests.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

import numpy
import scipy.sparse
import scipy.sparse.linalg

ON_GPU = sys.argv[1:] != ["cpu"]
if ON_GPU:
    import cupy
    import cupyx.scipy.linalg
    import cupyx.scipy.sparse.linalg
    import torch

Work = Callable[[], object]

DTYPES = {
    "f32": "float32",
    "f64": "float64",
    "Complex32": "complex64",
    "Complex64": "complex128",
    "f16": "float16",
    "bf16": "bfloat16",
}

# As in solvers.rs.
TOLERANCE = 1e-8
SCATTERED_PER_ROW = 32


def random(dtype: str, *shape: int) -> torch.Tensor:
    """Each part is uniform on [-1, 1), as on the Rust side."""
    values = torch.rand(shape, dtype=getattr(torch, DTYPES[dtype]), device="cuda")
    return values * 2 - (1 + 1j if values.is_complex() else 1)


def product(dtype: str, *lengths: str) -> Work:
    m, n, k, *batch = map(int, lengths)
    a, b = random(dtype, *batch, m, k), random(dtype, *batch, k, n)
    return lambda: a @ b


def product_error(dtype: str, data: str, *lengths: str) -> float:
    m, n, k = map(int, lengths)
    draw, kind = torch.randn if data == "normal" else torch.rand, getattr(torch, DTYPES[dtype])
    a, b = (draw(shape, dtype=kind, device="cuda") for shape in ((m, k), (k, n)))
    wide = torch.promote_types(kind, torch.float64)
    exact = a.to(wide) @ b.to(wide)
    return float((a @ b - exact).norm() / exact.norm())


def add(length: str) -> Work:
    x, y = (random("f32", int(length)) for _ in range(2))
    return lambda: x + y


def fft(function: str, dtype: str, axes: str, *shape: str) -> Work:
    data = random(dtype, *map(int, shape))
    transform = getattr(torch.fft, function + "n")
    last_axes = tuple(range(-int(axes), 0))
    return lambda: transform(data, dim=last_axes)


FORMULAS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "scale": lambda x, _: x * 1.5,
    "add": lambda x, y: x + y,
    "exp": lambda x, _: x.exp(),
    "five_operations": lambda x, y: (x * y + x).abs().sqrt() - y,
    "sum": lambda x, _: x.sum(),
    "row_sums": lambda x, _: x.sum(1),
    "column_sums": lambda x, _: x.sum(0),
    "cumsum": lambda x, _: x.cumsum(1),
}


def formula(name: str, side: str) -> Work:
    x, y = (torch.randn(int(side), int(side), device="cuda") for _ in range(2))
    return lambda: FORMULAS[name](x, y)


def host_product(dtype: str, side: str) -> Work:
    a, b = (random(dtype, int(side), int(side)).cpu().numpy().copy() for _ in range(2))
    return lambda: (cupy.asarray(a) @ cupy.asarray(b)).get()


def upload(size: str) -> Work:
    data = random("f32", int(size) // 4).cpu()
    return lambda: data.cuda()


def download(size: str, target: str) -> Work:
    """The target is a new array each time, or an existing one."""
    data = random("f32", int(size) // 4)
    if target == "new":
        return lambda: data.cpu()
    existing = data.cpu()
    return lambda: existing.copy_(data)


def sparse_matrix(dtype: str, pattern: str, size: int) -> scipy.sparse.csr_matrix:
    if pattern == "poisson":
        line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(size, size))
        matrix = scipy.sparse.kronsum(line, line, format="csr")
    else:
        generator, entries = numpy.random.default_rng(), size * SCATTERED_PER_ROW
        offsets = numpy.arange(0, entries + 1, SCATTERED_PER_ROW)
        arrays = generator.random(entries), generator.integers(0, size, entries), offsets
        matrix = scipy.sparse.csr_matrix(arrays, shape=(size, size))
    matrix.sum_duplicates()
    matrix = matrix.astype(DTYPES[dtype])
    return cupyx.scipy.sparse.csr_matrix(matrix) if ON_GPU else matrix


def sparse_product(dtype: str, pattern: str, size: str) -> Work:
    a = sparse_matrix(dtype, pattern, int(size))
    x = cupy.asarray(random(dtype, a.shape[1]))
    return lambda: a @ x


def factorise(function: str, dtype: str, side: str) -> Work:
    a = cupy.asarray(random(dtype, int(side), int(side)))
    if function == "lu":
        return lambda: cupyx.scipy.linalg.lu_factor(a)
    a = a + a.T + int(side) * cupy.eye(int(side), dtype=a.dtype)
    return lambda: getattr(cupy.linalg, function)(a)


iterates: list[None] = []


def conjugate_gradient(side: str) -> Work:
    a = sparse_matrix("f64", "poisson", int(side))
    b = (cupy if ON_GPU else numpy).random.uniform(-1, 1, a.shape[0])
    cg = (cupyx.scipy if ON_GPU else scipy).sparse.linalg.cg

    def solve() -> None:
        iterates.clear()
        _, failure = cg(a, b, rtol=TOLERANCE, callback=lambda _: iterates.append(None))
        if failure:
            sys.exit("the peer's conjugate gradient did not converge")

    return solve


DENSE = (product, add, fft, formula, host_product, upload, download)
PREPARERS: dict[str, Callable[..., Work]] = {
    preparer.__name__: preparer
    for preparer in (*DENSE, sparse_product, factorise, conjugate_gradient)
}


def clock() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Work, repeats: int) -> float:
    start = clock()
    for _ in range(repeats):
        work()
    return clock() - start


def main() -> None:
    work: Work = list
    for line in sys.stdin:
        command, *arguments = line.split()
        if command == "versions" and ON_GPU:
            print(f"PyTorch {torch.__version__}, CuPy {cupy.__version__}")
        elif command == "versions":
            print(f"SciPy {scipy.__version__}, NumPy {numpy.__version__}")
        elif command == "iterations":
            print(len(iterates))
        elif command == "error":
            print(product_error(*arguments))
        elif command == "time":
            print(seconds(work, int(arguments[0])))
        else:
            work = PREPARERS[command](*arguments)
            print("ready")


if __name__ == "__main__":
    main()
