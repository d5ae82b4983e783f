"""Times the shipped kernels and PyTorch's on the same NVIDIA card, in one run.

    python benchmarks/against_pytorch.py

Needs a CUDA build of PyTorch. Exits with 1 where a kernel fails its verification or misses its target.
"""

import sys
from collections.abc import Callable

import torch

from gpureport.bench.sampling import sample
from gpureport.bench.session import BenchOptions, Session
from gpureport.config.loader import builtin_config
from gpureport.report.text import percent, si
from gpureport.results.report import Benchmark
from gpureport.runner.pool import Pool

DURATION_S = 0.5
SIZE = 4096
ROWS = 8192
MAX_REPEATS = 256


def fastest_shipped() -> dict[str, Benchmark]:
    """The best f32 variant of each benchmark, verified and timed by the code of `gpureport bench -k 4096`."""
    options = BenchOptions(filter=str(SIZE), use=["nvidia"], duration_s=DURATION_S, threshold=0)
    with Pool() as pool:
        session = Session(builtin_config(), options, pool)
        results = session.run()
    for case in (*session.found.errors, *results.cases):
        if case.is_red:
            sys.exit(f"{case.id}: {case.message}")
    return {
        each.name: each for each in results.benchmarks if each.best and each.dtype == "f32" and each.shape.get("n") != 1
    }


def pytorch_seconds(operation: Callable[[], object]) -> float:
    """With the same warm-up and sampling, and CUDA events in place of timestamp queries."""

    def clock(repeats: int) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        operation()  # keeps the card busy while the timed launches are queued
        start.record()
        for _ in range(repeats):
            operation()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000 / repeats

    clock(1)  # loads the kernels, which must not use up the warm-up
    return sample(clock, DURATION_S, MAX_REPEATS).seconds


def main() -> int:
    torch.backends.cuda.matmul.allow_tf32 = False
    a, b, c = (torch.rand(SIZE, SIZE, device="cuda") * 2 - 1 for _ in range(3))
    x, y = (torch.rand(ROWS, SIZE, device="cuda") * 2 - 1 for _ in range(2))
    weight = torch.rand(SIZE, device="cuda")
    flops, row_bytes = 2 * SIZE**3, 2 * x.nbytes
    # The benchmark, its target, PyTorch's counterpart, and the work that it does.
    comparisons = [
        ("matmul", 0.9, lambda: torch.mm(a, b, out=c), flops, "flop/s"),
        ("copy", 0.95, lambda: y.copy_(x), row_bytes, "B/s"),
        ("softmax", 1.0, lambda: torch.softmax(x, -1), row_bytes, "B/s"),
        ("rms_norm", 1.0, lambda: torch.rms_norm(x, [SIZE], weight, 1e-5), row_bytes + weight.nbytes, "B/s"),
        ("peak", 1.0, lambda: torch.mm(a, b, out=c), flops, "flop/s"),
    ]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, f32, TF32 off")
    print(f"{'kernel':22}{'gpureport':>14}{'spread':>8}{'PyTorch':>14}{'ratio':>8}{'target':>8}")
    shipped, missed = fastest_shipped(), False
    for name, target, operation, work, unit in comparisons:
        ours = shipped[name]
        rate = (ours.flops_per_s if unit == "flop/s" else ours.bytes_per_s) or 0.0
        theirs = work / pytorch_seconds(operation)
        missed |= rate < target * theirs
        print(
            f"{ours.name + '/' + ours.variant:22}{si(rate, unit):>14}{percent(ours.spread):>8}"
            f"{si(theirs, unit):>14}{rate / theirs:>8.2f}{target:>8.2f}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
