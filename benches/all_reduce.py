"""mpi4py's side of the benchmark `cluster`: the seconds of a sum in place, for each length."""

import statistics
import sys
import time

import numpy
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def seconds(x: numpy.ndarray, repeats: int) -> float:
    WORLD.Barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        WORLD.Allreduce(MPI.IN_PLACE, x)
    return float(WORLD.allreduce(time.perf_counter() - start, MPI.MAX)) / repeats


for length in map(int, sys.argv[1].split(",")):
    x = numpy.random.default_rng().random(length, numpy.float32)
    repeats = min(max(2**22 // length, 2), 2000)
    median = statistics.median(seconds(x, repeats) for _ in range(7))
    if WORLD.rank == 0:
        print(f"sum {length}\t{median}")
