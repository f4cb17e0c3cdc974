"""The peers' side of the benchmarks: one request on each line, one reply to each.

versions
product DTYPE N                    prepares a product of tensors on the GPU
fft FUNCTION DTYPE AXES SHAPE...   prepares a transform of the last AXES axes
formula NAME N                     prepares one of FORMULAS on two f32 matrices
host_product DTYPE N               prepares a CuPy product, host arrays in and out
upload BYTES                       prepares a PyTorch copy from pageable memory
download BYTES new|existing        prepares one to pageable memory
time REPEATS                       runs what was prepared, and replies with the seconds
"""

import sys
import time
from collections.abc import Callable

import cupy
import torch

Work = Callable[[], object]

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "Complex32": torch.complex64,
    "Complex64": torch.complex128,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
}


def random(dtype: str, *shape: int) -> torch.Tensor:
    """Each part is uniform on [-1, 1), as on the Rust side."""
    values = torch.rand(shape, dtype=DTYPES[dtype], device="cuda")
    return values * 2 - (1 + 1j if values.is_complex() else 1)


def product(dtype: str, side: str) -> Work:
    a, b = (random(dtype, int(side), int(side)) for _ in range(2))
    return lambda: a @ b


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


PREPARERS: dict[str, Callable[..., Work]] = {
    preparer.__name__: preparer
    for preparer in (product, fft, formula, host_product, upload, download)
}


def seconds(work: Work, repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    work: Work = list
    for line in sys.stdin:
        command, *arguments = line.split()
        if command == "versions":
            print(f"PyTorch {torch.__version__}, CuPy {cupy.__version__}")
        elif command == "time":
            print(seconds(work, int(arguments[0])))
        else:
            work = PREPARERS[command](*arguments)
            print("ready")


if __name__ == "__main__":
    main()
