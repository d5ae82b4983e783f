"""Reports built by hand, for the tests of everything that reads one."""

from gpureport.places import Place
from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case, CaseWarning, Element, ErrorMap, Finding
from gpureport.results.races import Access, Race
from gpureport.results.report import Benchmark, HostBandwidth, Report

# What a name, a path or a compiler's quote of a shader might hold.
AWKWARD = (
    "<script>alert(1)</script> | **b** _i_ `c` ``` [l](http://x) ![i](y) &amp; ]]> \"q\" 'é' \\ $x$"
    "\n::error::x\r  ::stop-commands::t ##[error]y \x1b[31mred\x1b]0;title\x07 \x00 \udc80 \ufffe \u202e \x9b"
)


def adapter(label="lavapipe", **fields):
    software = label == "lavapipe"
    plain = Adapter(
        label=label,
        name="llvmpipe (LLVM 19.1.7, 256 bits)" if software else "NVIDIA H100",
        vendor="Mesa" if software else "NVIDIA",
        device_type="Cpu" if software else "DiscreteGpu",
        backend="Vulkan",
        driver="Mesa 25.0.7" if software else "570.86",
        max_buffer_size=1 << 30,
        max_storage_buffer_binding_size=1 << 27,
        max_compute_invocations_per_workgroup=1024,
        max_compute_workgroup_storage_size=32768,
        shader_f16=True,
        selected=True,
    )
    return replace(plain, **fields)


def passed(check="matmul", n=1, on="lavapipe", **fields):
    plain = Case(
        id=f"{on}/{check}[n={n}]",
        check=check,
        adapter=on,
        shape={"n": n},
        status="passed",
        max_abs_err=1e-7,
        runs=3,
        seconds=0.1,
        size=n if type(n) is int else 1,
        tolerance="derived for f32",
        tolerance_used=0.25,
        judged=100,
        values=("uniform", "integers"),
        probes=("guard",),
        rerun=f"gpureport -k '{on}/{check}[n={n}]'",
    )
    return replace(plain, **fields)


def finding(**fields):
    plain = Finding(
        kind="mismatch",
        message="37 of 1,073 elements of 'c' are wrong",
        values="uniform",
        probe="guard",
        exposed_by="a run with guard zones",
        why="WGSL lets a read past the end return any value",
        fix="test the column against n",
        places=(Place("shaders/matmul.wgsl", 21, 9, "sum += a[i] * b[j];"),),
        buffer="c",
        wrong=37,
        total=1073,
        pattern="only the last column",
        worst=(Element((36, 28), 1.5, 2.25, 1e-5), Element((0, 28), "nan", 0.5, 1e-5)),
        error_map=ErrorMap((37, 29), 1, 1, ("." * 28 + "9",) * 37),
    )
    return replace(plain, **fields)


def failed(check="matmul", n=1, on="lavapipe", status="failed", reason="", **evidence):
    found = finding(**evidence)
    return passed(check, n, on, status=status, kind=found.kind, message=found.message, finding=found, reason=reason)


def raced(check="reverse", n=64, on="lavapipe", **evidence):
    lines = ["fn main() {", "    let i = id.x;", "    tile[i] = x[i];", "    y[i] = tile[63u - i];", "}"]
    write, read = (
        Place("reverse.wgsl", line, column, lines[line - 1], role).amid(lines)
        for line, column, role in ((3, 5, "written here"), (4, 12, "read here"))
    )
    first = Access("invocation 63 of workgroup 0", "writes", "tile[63]", write.location)
    second = Access("invocation 0 of workgroup 0", "reads", "tile[63]", read.location)
    race = Race(first, second, missing_barrier="workgroupBarrier")
    return failed(check, n, on, **{"kind": "race", "places": (write, read), "race": race, **evidence})


def skipped(check="half", n=1, on="lavapipe"):
    return passed(check, n, on, status="skipped", kind="unsupported", message="needs f16", runs=0, tolerance_used=None)


def report(*cases, **fields):
    labels = dict.fromkeys(case.adapter for case in cases if case.adapter != "gpureport") or ["lavapipe"]
    plain = Report(
        os="linux",
        arch="x86_64",
        machine="host",
        config_hash="abc",
        planned=sum(case.adapter != "gpureport" for case in cases),
        adapters=tuple(map(adapter, labels)),
        cases=cases,
    )
    return replace(plain, **fields)


def every_status():
    return report(
        passed("saxpy"),
        passed("saxpy", on="h100"),
        passed("matmul", 16),
        failed("matmul", 37),
        failed("matmul", 17, saved="failures/matmul 17.npz"),
        failed("scan", status="known", reason="a driver bug"),
        failed("broken", status="error", kind="compile", message="unknown name", worst=(), error_map=None),
        skipped(on="h100"),
    )


def dispatched_twice():
    """One kernel at two calls of a program and on two adapters, with one fault and three warnings of one kind."""

    def case(number, on):
        call = Place("app.js", number, 1, f"dispatch{number}(pass);", "dispatched here")
        reads = (Place("k.wgsl", line, 1, "let a = x[i + 1];", "read here") for line in (5, 6, 7))
        warnings = tuple(CaseWarning("out-of-bounds", "it reads past 'x'", (read, call)) for read in reads)
        red = failed(f"scale.{number}", on=on, places=(*finding().places, call))
        return replace(red, kernel="scale", warnings=warnings)

    return report(*(case(number, on) for number in (1, 2) for on in ("lavapipe", "h100")))


def awkward():
    """The awkward text in every field that a user or a driver can reach."""
    text = AWKWARD
    words = dict.fromkeys(("message", "detail", "exposed_by", "why", "fix", "buffer", "pattern", "saved"), text)
    words["diff"] = text
    place = Place(text, 2, 1, text, text, (text,), (text,))
    race = Race(*[Access(text, text, text, place)] * 2, missing_barrier=text, wrong_barrier=text)
    red = failed(text, text, text, places=(place,), race=race, **words)
    return report(
        red,
        replace(red, id=f"{red.id}1", adapter="lavapipe", rerun=text, finding=replace(red.finding, message=text * 2)),
        replace(red, id=f"{red.id}2", status="known", reason=text),
        replace(skipped(text, 3, text), message=text),
        passed(
            text,
            4,
            text,
            notes=(text, f"{text[:80]}: error 1 where WGSL allows 2"),
            tolerance=text,
            not_applied={"math": text},
        ),
        machine=text,
        filter=text,
        notes=(text,),
        adapters=(adapter(text, name=text, driver=text),),
        benchmarks=tuple(replace(row, adapter=text, variant=text) for row in benchmarked().benchmarks),
    )


def benchmarked():
    def row(name, variant, dtype="f32", flops=None, moved=None, **fields):
        rates = {"flops_per_s": flops, "bytes_per_s": moved}
        return Benchmark(
            adapter="lavapipe", name=name, variant=variant, dtype=dtype, seconds=2e-3, spread=0.03, **rates, **fields
        )

    square = {"m": 512, "k": 512, "n": 512}
    return report(
        passed(),
        benchmarks=(
            row("copy", "vec4", moved=1e10, best=True),
            row("peak", "fma", flops=1e11, best=True),
            row("peak", "fma", "f16", flops=4e10, best=True),
            row("dispatch", "empty"),
            row("matmul", "naive", flops=2e9, moved=2e7, shape=square),
            row("matmul", "blocked", flops=4e10, moved=4e8, shape=square, best=True, roofline_share=0.4),
            row("matmul", "tiled", flops=1e10, moved=1e8, shape=square, builtin=True),
            row("softmax", "check", flops=1e9, moved=2e9, shape={"cols": 4096}, best=True, roofline_share=0.2),
        ),
        host_bandwidth=tuple(
            HostBandwidth(level=level, threads=threads, bytes_per_s=rate * threads, bytes_per_s_per_thread=rate)
            for level, rate in (("l1", 9e10), ("memory", 8e9))
            for threads in (1, 2)
        ),
    )
