"""The outcome of one case, and the evidence when it is red."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace

from gpureport.places import Place
from gpureport.results.causes import Inquiry
from gpureport.results.kinds import FAILURE_KINDS, Kind, Status
from gpureport.results.races import Race
from gpureport.results.texels import Axes

ShapeValue = bool | int | float | str

MAX_PLACES = 8  # of a finding, that a report in text shows
RUN_ADAPTER = "gpureport"  # in a case for a fault of the run as a whole
BENCHMARK_PREFIX = "bench:"  # of the check in a case that comes from a benchmark
WHY_STRICT = "`--strict` makes a warning red."
_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?|inf|nan)"
_ACCURACY_NOTE = re.compile(rf"(.+): error {_NUMBER} where WGSL allows {_NUMBER}")


@dataclass(frozen=True, slots=True)
class Element:
    """One output element. JSON has no NaN or infinity, so those are the strings "nan", "inf" and "-inf"."""

    index: tuple[int, ...]
    got: int | float | str
    wanted: int | float | str
    allowed: int | float | str


@dataclass(frozen=True, slots=True)
class ErrorMap:
    """An output seen as a matrix (leading axes stacked as rows; a vector is one row), reduced to at most 64x64 cells.

    A cell is "." where every element is right, else "1" to "9" for the share that is wrong, rounded up.
    For a finding with `axes` it is the texels of one layer, by row and column, each wrong if any of its channels is.
    """

    shape: tuple[int, ...]
    rows_per_cell: int
    columns_per_cell: int
    cells: tuple[str, ...]
    layer: int | None = None  # of a texture that has several


@dataclass(frozen=True, slots=True, kw_only=True)
class Pictures:
    """The colours or the alpha of one layer of a texture, as PNG files of at most 128x128 pixels."""

    got: bytes
    wanted: bytes
    difference: bytes  # black where these channels are right
    width: int  # in texels
    height: int
    layer: int | None  # where there are several
    black: float  # the value that is shown so
    white: float
    is_alpha: bool = False  # which comes first only where the colours are right
    other: "Pictures | None" = None  # of the remaining channels


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    kind: Kind
    message: str  # one line
    detail: str = ""  # a compiler's message, a traceback or a worker's last output
    values: str | None = None  # the family of the run that exposed it
    probe: str | None = None
    exposed_by: str = ""  # that run, in words
    why: str = ""  # why the spec allows what the run did
    fix: str = ""
    diff: str = ""  # that fix as a unified diff, where a copy of the shader was run with it
    places: tuple[Place, ...] = ()
    inquiry: Inquiry | None = None  # into the cause of wrong numbers
    race: Race | None = None
    variable: str = ""  # of the shader, that the fault is about
    buffer: str | None = None  # that it made wrong
    wrong: int = 0
    total: int = 0
    only_differs: bool = False  # they are unlike those of another run, and neither is known to be right
    stored_by: str = ""  # the invocation that stored the worst of them last
    axes: Axes = ()  # of that buffer, if it is a texture
    pattern: str = ""
    worst: tuple[Element, ...] = ()
    error_map: ErrorMap | None = None
    pictures: Pictures | None = None
    symptoms: tuple[Kind, ...] = ()  # less exact kinds of the same failure, which `known` and `advisory` match too
    saved: str | None = None  # an .npz, relative to the output folder
    captured: tuple[str, ...] = ()  # in place of that, the files of a capture that hold the inputs
    reason: str = ""  # why it is tolerated, if it is
    accepted_at: Place | None = None  # the entry or the comment that says so
    change: str = ""  # of a result that `changed`: a digest of the two kernels
    is_discarded: bool = False  # as the warning is that `--strict` made it of

    def as_warning(self) -> "CaseWarning":
        return CaseWarning(**{each.name: getattr(self, each.name) for each in fields(CaseWarning)})


@dataclass(frozen=True, slots=True)
class CaseWarning:
    """A broken rule that changed no result, or a way in which the case showed less than it seems to."""

    kind: Kind
    message: str  # one line
    places: tuple[Place, ...] = ()
    race: Race | None = None
    variable: str = ""
    is_discarded: bool = False  # a read out of range whose value a `select` drops
    change: str = ""
    reason: str = ""  # why it is accepted, if it is
    accepted_at: Place | None = None

    def as_finding(self, why: str = "") -> Finding:
        return Finding(why=why, **{each.name: getattr(self, each.name) for each in fields(self)})


Told = Finding | CaseWarning


@dataclass(frozen=True, slots=True)
class KnownEntry:
    """A `known` entry whose adapter and shape match a case, whatever the outcome."""

    number: int  # from 1, within its check
    kind: Kind | None
    reason: str
    place: Place
    variable: str = ""

    def names(self, kind: Kind, variable: str) -> bool:
        """One with no `kind` is for any wrong result, but not for a crash, a hang, a broken shader or a change."""
        is_of_kind = kind == self.kind or (self.kind is None and kind in FAILURE_KINDS and kind != "changed")
        return is_of_kind and self.variable in ("", variable)


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    id: str
    check: str
    kernel: str = ""  # the name that it shares with the checks of the same kernel on other data, if there are any
    adapter: str
    shape: dict[str, ShapeValue] = field(default_factory=dict)
    status: Status
    kind: Kind | None = None
    message: str = ""  # one line, never empty unless the case passed
    max_abs_err: float | None = None  # None where nothing was compared, or the error is not finite
    runs: int = 0
    seconds: float = 0.0
    size: int = 0  # elements in the case's buffers, to tell the smallest failing shape
    tolerance: str = ""  # how it was found, in words
    tolerance_used: float | None = None  # the largest error, as a share of what was allowed
    judged: int = 0  # elements, over all plain runs
    loose: int = 0  # compared, but under a bound as large as the output itself
    undefined: int = 0  # the reference overflowed or left its domain
    judged_share: float | None = None  # of the output that was judged least, in the run that judged most of it
    unreferenced: tuple[str, ...] = ()  # the buffers whose values were not compared with a reference
    values: tuple[str, ...] = ()
    probes: tuple[str, ...] = ()
    not_applied: dict[str, str] = field(default_factory=dict)  # probe to reason
    subgroup_sizes: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    finding: Finding | None = None  # on every failed, error and known case
    other_findings: tuple[Finding, ...] = ()  # of faults that do not follow from that one
    warnings: tuple[CaseWarning, ...] = ()
    accepted: tuple[CaseWarning, ...] = ()  # warnings, each with its reason
    # What a red case leaves untold until its findings are accepted, since it may well follow from them.
    related: tuple[CaseWarning, ...] = ()  # accesses that were taken for the same fault
    muted: tuple[CaseWarning, ...] = ()  # warnings
    is_compared: bool = False  # with its counterpart in the base
    is_reused: bool = False  # an earlier run had this result for the same text and data
    clean_parts: tuple[str, ...] = ()  # digests of the parts of a program's recordings in which nothing was found
    is_captured: bool = False  # it replays a dispatch of the user's program
    rerun: str = ""  # a shell command that starts with "gpureport", or a Python call for a mapping
    known: tuple[KnownEntry, ...] = ()
    reason: str = ""  # why a known failure is tolerated

    @property
    def is_red(self) -> bool:
        return self.status in ("failed", "error")

    @property
    def is_run_error(self) -> bool:
        return self.adapter == RUN_ADAPTER

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.finding, *self.other_findings) if self.finding else ()

    @property
    def told(self) -> tuple[Told, ...]:
        """Its findings and its warnings, accepted or not. A warning that `--strict` has made red is only a warning."""
        findings = (each for each in self.findings if each.why != WHY_STRICT)
        return (*findings, *self.warnings, *self.accepted)

    @property
    def is_passed_or_accepted(self) -> bool:
        """A fault that is accepted by name leaves all else judged, unlike one that an entry for its kind tolerates."""
        if self.status != "known":
            return self.status == "passed"
        return all(each.kind in FAILURE_KINDS and self.is_accepted_by_name(each) for each in self.findings)

    def is_accepted_by_name(self, finding: Finding) -> bool:
        return finding.accepted_at not in {None, *(entry.place for entry in self.known if not entry.variable)}

    def with_finding(self, finding: Finding) -> "Case":
        """Led by this one, beside any others that it has."""
        status: Status = "known" if finding.reason else "failed" if finding.kind in FAILURE_KINDS else "error"
        others = tuple(each for each in self.findings if each is not finding)
        led = replace(self, status=status, kind=finding.kind, message=finding.message, reason=finding.reason)
        return replace(led, finding=finding, other_findings=others)

    def with_each_finding(self, change: Callable[[Finding], Finding]) -> "Case":
        others = tuple(map(change, self.other_findings))
        return replace(self, finding=self.finding and change(self.finding), other_findings=others)

    def led_by_first_unaccepted(self) -> "Case":
        """It is `known` only if there is none."""
        lead = next((each for each in self.findings if not each.reason), self.finding)
        return self.with_finding(lead) if lead else self

    def with_warning(self, warning: CaseWarning) -> "Case":
        return replace(self, warnings=tuple(dict.fromkeys([*self.warnings, warning])))


def kernel_of(case: Case) -> str:
    return case.kernel or case.check


def run_error(name: str, message: str, detail: str = "", places: tuple[Place, ...] = ()) -> Case:
    """A red case for a fault of the run as a whole, so that JUnit readers show it."""
    finding = Finding(kind="setup", message=message, detail=detail, places=places)
    return Case(id=f"{RUN_ADAPTER}/{name}", check=name, adapter=RUN_ADAPTER, status="error").with_finding(finding)


@dataclass(frozen=True, slots=True)
class Accuracy:
    """The note of a case with `tolerance: spec`, about the element that came closest to its limit.

    Stored reports word it so, and are read back.
    """

    name: str  # of the case, without its adapter
    error: float
    allowed: float

    @property
    def note(self) -> str:
        return f"{self.name}: error {self.error:.3g} where WGSL allows {self.allowed:.3g}"


def accuracy_in(note: str) -> Accuracy | None:
    match = _ACCURACY_NOTE.fullmatch(note)
    return Accuracy(match[1], float(match[2]), float(match[3])) if match else None


@dataclass(frozen=True)
class Linted:
    """What `gpureport lint` found in one shader."""

    findings: tuple[Finding, ...] = ()
    gaps: tuple[str, ...] = ()  # what could not be checked, in words
    warnings: tuple[CaseWarning, ...] = ()
