"""ONNX models beside onnxruntime and OpenVINO, each at its best thread count."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from llvmlite import binding
from tensorarray.kernels.objects import Loaded, target_machine

import tensorarray
from tensorarray.targets import supported_targets

from .catalogue import FLOAT, INT8
from .race import OURS, Race, entries, run
from .runtimes import ONNXRUNTIME, OPENVINO, THREADS, with_onnxruntime, with_openvino


def prepare(entry, is_float):
    path, arrays = str(entry.file()), entry.arrays()
    model = tensorarray.load(path)
    entrants = {
        OURS: partial(model, *arrays) if len(model.outputs) == 1 else lambda: model(*arrays)[0]
    }
    for first, second, threads in zip(ONNXRUNTIME, OPENVINO, THREADS.values()):
        entrants[first] = with_onnxruntime(path, arrays, threads)
        entrants[second] = with_openvino(path, arrays, threads) if is_float else None
    return entrants["onnxruntime"](), entrants


RACES = [
    Race(
        name,
        ONNXRUNTIME + OPENVINO * (name in FLOAT),
        partial(prepare, entry, name in FLOAT),
        {"": (entry.must, entry.aim)},
        entry.tolerance,
        "models",
        gigaflop=entry.gigaflop,
    )
    for name, entry in (FLOAT | INT8).items()
]


@entries(RACES)
def test_model(benchmark, race, entrant):
    run(benchmark, race, entrant)


def multiply_adds(width, chains=12):
    """Return a function of a count, which does that many on each of some independent vectors."""
    kind, numbers = f"<{width} x float>", range(chains)
    lines = ["define void @spin(i64 %count, ptr %out) #0 {", "start:", "br label %loop", "loop:"]
    lines += ["%at = phi i64 [0, %start], [%next, %loop]"]
    lines += [f"%a{k} = phi {kind} [splat (float {k}.0), %start], [%b{k}, %loop]" for k in numbers]
    half = f"{kind} splat (float 0.5)"
    lines += [f"%b{k} = call {kind} @llvm.fmuladd({kind} %a{k}, {half}, {half})" for k in numbers]
    lines += ["%next = add i64 %at, 1", "%more = icmp ult i64 %next, %count"]
    lines += ["br i1 %more, label %loop, label %end", "end:"]
    lines += [f"store volatile {kind} %b{k}, ptr %out, align 4" for k in numbers]
    lines += ["ret void", "}", 'attributes #0 = { "min-legal-vector-width"="512" }']
    module = binding.parse_assembly("\n".join(lines))
    return Loaded(target_machine(supported_targets()[0]).emit_object(module)), 2 * width * chains


@pytest.mark.published
def test_the_cores_peak(benchmark):
    loaded, flop = multiply_adds(supported_targets()[0].vector_bytes // 4)
    spin = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_char_p)(loaded.address("spin"))
    count, cores, times = 10**7, max(THREADS.values()), []

    def work():
        start = time.perf_counter()
        list(pool.map(lambda _: spin(count, ctypes.create_string_buffer(64)), range(cores)))
        times.append(time.perf_counter() - start)

    with ThreadPoolExecutor(cores) as pool:
        benchmark.pedantic(work, rounds=30)
    benchmark.extra_info["peak"] = cores * count * flop / min(times) / 1e9
