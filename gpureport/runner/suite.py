"""Runs a config's cases on the chosen adapters and gathers the report."""

import hashlib
import platform
import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from gpureport.config.loader import DEFAULT_NAMES, no_config_notice
from gpureport.config.model import SUBGROUP_SIZES, Check, Config, Program
from gpureport.engines import simulator
from gpureport.errors import display_path
from gpureport.plan.accepted import marks_of
from gpureport.plan.cases import Planned, plan_cases, take_shard
from gpureport.plan.digests import Digests
from gpureport.plan.request import CaseOutcome, CaseRequest, CutLoops, step_budget
from gpureport.plan.sweeps import least_count
from gpureport.recording.requests import ReplayRequest
from gpureport.records import replace
from gpureport.results.accepting import Acceptances
from gpureport.results.adapters import SIMULATOR, Adapter
from gpureport.results.cases import Case, KnownEntry, kernel_of
from gpureport.results.coverage import FileCoverage, joined
from gpureport.results.identity import own_places
from gpureport.results.proofs import Proof
from gpureport.results.report import Report
from gpureport.results.reuse_notes import note_on_reuse
from gpureport.results.verdict import conclude, strictly
from gpureport.runner import shortfalls
from gpureport.runner.adapters import start_discovery
from gpureport.runner.against.comparing import Against
from gpureport.runner.bundles import MOST_SECONDS, bundles
from gpureport.runner.known import entries_for, tolerate
from gpureport.runner.left_out import is_picked, left_out_cases
from gpureport.runner.messages import Done, Lost, Task
from gpureport.runner.picking import Picker
from gpureport.runner.places import SourceFiles, with_calls, with_frame
from gpureport.runner.pool import OnWait, Pool
from gpureport.runner.programs import program_case
from gpureport.runner.proofs import Proofs, named_case
from gpureport.runner.reuse import Earlier
from gpureport.runner.saving import SavedFailures, captured_files
from gpureport.wgsl.comments import comments_in_file

_CASES_WORTH_A_WORKER = 4
_BUNDLE_FUNCTION = "gpureport.case.pipeline:run_bundle"

OnRunning = Callable[[str, float, str], None]  # the longest-running case's id, its seconds so far, and its activity


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where one is not set, the config decides."""

    filter: str | None = None
    use: Sequence[str] = ()
    require: Sequence[str] = ()
    shard: tuple[int, int] | None = None
    seed: int | None = None
    timeout_s: float | None = None
    budget: float = 1.0
    quick: bool = False
    strict: bool = False
    machine: str | None = None
    accepted: Sequence[Path] = ()  # the files that were named, for rerun commands
    against: Config | None = None
    earlier: Mapping[str, Report] = field(default_factory=dict)  # whose results may be reused, by their files
    reuse: Path | None = None  # where those were to be found, if that was named
    out: Path | None = None  # where the arrays of failing cases are saved


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    planned: Planned
    adapter: Adapter
    known: tuple[KnownEntry, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.adapter.label}/{self.planned.name}"


def _by_id(entries: Sequence[_Entry], on_running: OnRunning) -> OnWait:
    return lambda position, seconds, activity: on_running(entries[position].id, seconds, activity)


class Suite:
    def __init__(self, config: Config, options: Options, pool: Pool) -> None:
        """Raises ConfigError for anything that can be seen to be wrong before a kernel runs."""
        self._started = time.perf_counter()
        self._config, self._options, self._pool = config, options, pool
        self._seed = config.seed if options.seed is None else options.seed
        self._timeout_s = options.timeout_s or config.timeout_s
        self.notice = "" if config.path or config.is_mapping else no_config_notice()
        if not options.filter:
            pool.warm(sum(least_count(check.sweeps) for check in config.checks) // _CASES_WORTH_A_WORKER)
        discovered = start_discovery(pool, options.use or config.use, options.require or config.require)
        planned = plan_cases(config)
        self._digests, self._settings = Digests(config, planned), (self._seed, options.quick, options.budget)
        self._hash = self._digests.of_config()
        self._against = options.against and Against(options.against, planned, self._digests, self._settings)
        mine = take_shard(planned, *options.shard) if options.shard else planned
        named = named_case(config.checks, options.filter or "") if not options.shard else ()
        extra = [case for case in named if all(case.name != each.name for each in planned)]
        planned, mine = [*planned, *extra], [*mine, *extra]
        self._found = discovered()
        labels = [adapter.label for adapter in self._found.chosen]
        everyones = [_Entry(case, adapter) for case in planned for adapter in self._found.chosen]
        programs = {f"{label}/{each.name}": (each, label) for each in config.programs for label in labels}
        picker = Picker(options.filter or "", chain(programs, (entry.id for entry in everyones)))
        is_first_shard = not options.shard or options.shard[0] == 1
        self._programs = [each for id_, each in programs.items() if is_first_shard and picker.picks(id_)]
        entries = (_Entry(case, adapter) for case in mine for adapter in self._found.chosen)
        self._entries = [self._entry(each.planned, each.adapter) for each in entries if picker.picks(each.id)]
        self._left_out = [each for each in config.left_out if is_picked(each, picker, labels)]
        self._of_all_shards = {entry.planned.name: entry.planned for entry in everyones if picker.picks(entry.id)}
        # A worker gets each check once, and does not need its list of shapes.
        self._checks: dict[str, Check] = {check.name: replace(check, sweeps=()) for check in config.checks}
        self._case_counts = Counter(case.check.name for case in planned if not (case.is_past_fold or case in extra))
        firsts = {case.check.name: case.name for case in reversed(planned)}
        swept = {case.check.name for case in mine if firsts[case.check.name] == case.name}
        self._proofs = Proofs(() if options.quick or picker.is_whole_id else config.checks, swept, options.budget)
        self._sanitized: dict[str, bytes] = {}  # by the case's name, for the next adapter
        self._coverage: dict[str, tuple[FileCoverage, ...]] = {}  # likewise
        self._cut_loops: dict[str, CutLoops] = {}  # likewise
        self._saved = SavedFailures(options.out, self._checks)
        self._captured = {name for name, check in self._checks.items() if captured_files(check)}
        self._sources = SourceFiles()
        self._earlier = Earlier(options.earlier, [*self._found.chosen, simulator.ADAPTER], config.path)
        self._acceptances = Acceptances(config.acceptances)
        self._with_entries = {
            name
            for name, check in self._checks.items()
            if any(each.applies_to(check.kernel or name) for each in config.acceptances)
        }

    def __len__(self) -> int:
        return len(self._entries) + len(self._programs)

    def run(
        self, on_case: Callable[[Case], None] = lambda case: None, on_running: OnRunning = lambda *facts: None
    ) -> Report:
        finished: dict[_Entry, Case] = {}
        beyond_wgpu: set[_Entry] = set()

        def finish(entry: _Entry, case: Case) -> None:
            finished[entry] = self._acceptances.applied_to(case)
            on_case(self._as_strict(finished[entry]))

        def run_all(entries: list[_Entry]) -> None:
            for entry in entries if self._options.earlier else ():
                digest = self._check_digests.get(entry.planned.check.name)
                if self._proofs.may_suggest(entry.planned.check) and not self._earlier.proof_for(digest):
                    continue  # its suggestions rest on what its cases reach
                if reused := self._earlier.pass_for(digest, entry.planned, entry.adapter.label):
                    case, comments = reused
                    self._acceptances.add(comments)
                    finish(entry, replace(case, known=entry.known))
            pinned: dict[_Entry, Case] = {}
            for entry, outcome in self._outcomes([each for each in entries if each not in finished], on_running):
                if outcome.needs_simulator:
                    beyond_wgpu.add(entry)
                if entry.planned.check.warn_at_other_sizes and outcome.case.status == "passed":
                    pinned[entry] = outcome.case
                else:
                    finish(entry, outcome.case)
            for entry, case in self._at_other_sizes(pinned, on_running):
                finish(entry, case)

        # One adapter after the other, so that each case is sanitized only once.
        for adapter in self._found.chosen:
            run_all([entry for entry in self._entries if entry.adapter is adapter])
        stand_ins = self._stand_ins({each.planned.name: each.planned for each in self._entries if each in beyond_wgpu})
        self._entries += stand_ins
        run_all(stand_ins)
        for entry, found in self._found_by_proofs(finished, on_running):
            self._entries.append(entry)
            finish(entry, found)
        if self._against:
            finished |= self._compared(self._against, finished, on_running)
        done = (entry for entry in self._entries if entry in finished)
        cases = [self._saved.linked(self._completed(entry, finished[entry])) for entry in done]
        for program, label in self._programs:
            if case := self._program_case(program, label, cases):
                cases.append(case)
                on_case(self._as_strict(case))
        return self._report(cases)

    def _found_by_proofs(self, finished: dict[_Entry, Case], on_running: OnRunning) -> Iterator[tuple[_Entry, Case]]:
        """The cases that a proof suggests and that show a fault. Each runs where its check first passed."""

        def run_tasks(tasks: Sequence[Task]) -> Iterator[tuple[int, Done | Lost]]:
            return self._pool.run(tasks, lambda at, seconds, _: on_running(tasks[at].group, seconds, "proving"))

        def earlier(check: str) -> Proof | None:
            return self._earlier.proof_for(self._check_digests.get(check)) if check in reused else None

        done = [(entry, finished[entry]) for entry in self._entries if entry in finished]
        reused = {case.check for _, case in done if case.is_reused}
        suggested = self._proofs.prove(((x.planned, case) for x, case in done), self._coverage, earlier, run_tasks)
        adapters = {case.check: entry.adapter for entry, case in reversed(done) if case.is_passed_or_accepted}
        entries = [self._entry(case, adapters[case.check.name]) for case in suggested]
        outcomes, faulty = dict(self._outcomes(entries, on_running)), set[str]()
        for entry in sorted(outcomes, key=lambda each: (each.planned.elements, each.planned.name)):
            if entry.planned.check.name in faulty:
                continue
            if shown := self._proofs.confirmed(entry.planned, outcomes[entry].case, finished.values()):
                faulty.update([shown.check] if shown.is_red else [])
                yield entry, shown

    @cached_property
    def _check_digests(self) -> dict[str, str]:
        return self._digests.of_checks(self._settings)

    def _compared(self, against: Against, finished: dict[_Entry, Case], on_running: OnRunning) -> dict[_Entry, Case]:
        def run_base(base: Config) -> Sequence[Case]:
            options = Options(
                use=labels, seed=self._seed, timeout_s=self._timeout_s, budget=own.budget, quick=own.quick
            )
            suite = Suite(replace(base, require=()), options, self._pool)
            return suite.run(on_running=lambda name, *facts: on_running(f"the base's {name}", *facts)).cases

        def run_tasks(tasks: Sequence[Task]) -> Iterator[tuple[int, Done | Lost]]:
            return self._pool.run(tasks, lambda at, seconds, _: on_running(tasks[at].group, seconds, "comparing"))

        entries, labels, own = list(finished), [each.label for each in self._found.chosen], self._options
        kernels = {*map(kernel_of, finished.values()), *(program.name for program, _ in self._programs)}
        against.check_base(kernels, self._earlier, run_base, labels)
        compared = against.compare([(x.planned, finished[x], self._task(x)) for x in entries], run_tasks)
        return {
            entries[at]: self._acceptances.applied_to(tolerate(case, entries[at].planned.check))
            for at, case in compared
        }

    def _program_case(self, program: Program, label: str, cases: list[Case]) -> Case | None:
        """None if the run is interrupted."""
        request = ReplayRequest(program.logs, label, self._timeout_s, self._options.budget)
        request = replace(request, clean_parts=self._earlier.clean_parts(label))
        case = program_case(self._pool, program, request, self._checks, cases)
        cases[:] = [self._with_calls_judged(each) if each.kind == "host" else each for each in cases]
        case = self._with_calls_judged(case)
        case = replace(case, rerun=self._rerun(case.id, label)) if case.told else case
        return None if self._pool.interrupted else case

    def _with_calls_judged(self, case: Case) -> Case:
        """For what only the whole program shows, in files that no check of this run need have read."""
        case = self._sources.with_context(case)
        for file in {place.file for each in case.told for place in own_places(each)}:
            self._acceptances.add(comments_in_file(file))
        return self._acceptances.applied_to(case)

    def _as_strict(self, case: Case) -> Case:
        return strictly(case) if self._options.strict else case

    def _at_other_sizes(self, passed: dict[_Entry, Case], on_running: OnRunning) -> Iterator[tuple[_Entry, Case]]:
        entries, tasks = list(passed), []
        for entry in entries:
            check = replace(self._checks[entry.planned.check.name], subgroup_sizes=SUBGROUP_SIZES)
            request = replace(self._request(entry), sanitized=None)
            tasks.append(replace(self._task(entry), arguments=(request,), shared=check))
        for index, result in self._pool.run(tasks, _by_id(entries, on_running)):
            entry = entries[index]
            other = result.value.case if isinstance(result, Done) else self._request(entry).case(result.finding)
            yield entry, shortfalls.after_other_sizes(passed[entry], other, entry.planned.check.subgroup_sizes)

    def _entry(self, case: Planned, adapter: Adapter) -> _Entry:
        listed = [*self._found.listed, simulator.ADAPTER]
        return _Entry(case, adapter, entries_for(case.check, case.shape, adapter.label, listed))

    def _stand_ins(self, cases: dict[str, Planned]) -> list[_Entry]:
        """The simulator's entries. Adapters that were named get one only where they began a case and cut it short."""
        is_named = bool(self._options.use or self._config.use)
        wanted = [] if simulator.ADAPTER in self._found.chosen else cases.values()
        return [self._entry(case, simulator.ADAPTER) for case in wanted if not is_named or case.name in self._cut_loops]

    def _outcomes(self, wanted: list[_Entry], on_running: OnRunning) -> Iterator[tuple[_Entry, CaseOutcome]]:
        """A case runs again without a probe under which a driver fell over, or that outlasted its own time limit.

        Neither is a fault of the kernel.
        """
        crashes: dict[_Entry, dict[str, str]] = {entry: {} for entry in wanted}  # by probe
        lost_bundles: dict[_Entry, Lost] = {}
        for entry, bundled in self._bundled_results(wanted, on_running) if self._options.quick else ():
            if isinstance(bundled, Lost):
                lost_bundles[entry] = bundled
            else:
                del crashes[entry]
                yield entry, self._outcome(entry, bundled)
        waiting = list(crashes)
        while waiting:
            entries, waiting = waiting, []
            tasks = [self._task(entry, tuple(crashes[entry])) for entry in entries]
            for index, result in self._pool.run(tasks, _by_id(entries, on_running)):
                crashed = crashes[entry := entries[index]]
                if isinstance(result, Lost) and set(result.probes_to_blame) - crashed.keys():
                    crashed |= dict.fromkeys(result.probes_to_blame, result.message)
                    waiting.append(entry)
                else:
                    outcome = self._outcome(entry, result)
                    case = shortfalls.after_crashes(outcome.case, crashed)
                    yield entry, replace(outcome, case=shortfalls.after_bundle(case, lost_bundles.get(entry)))

    def _bundled_results(self, wanted: list[_Entry], on_running: OnRunning) -> Iterator[tuple[_Entry, Done | Lost]]:
        groups = [[wanted[at] for at in group] for group in bundles([entry.planned for entry in wanted], self._checks)]
        tasks = [
            replace(
                self._task(group[0]),
                function=_BUNDLE_FUNCTION,
                arguments=(list(map(self._request, group)),),
                timeout_s=min(self._timeout_s, MOST_SECONDS),
                announces=False,
            )
            for group in groups
        ]
        for index, result in self._pool.run(tasks, _by_id([group[0] for group in groups], on_running)):
            for at, entry in enumerate(groups[index]):
                yield entry, result if isinstance(result, Lost) else Done(result.value[at])

    def _request(self, entry: _Entry, without_probes: tuple[str, ...] = ()) -> CaseRequest:
        check = entry.planned.check
        return CaseRequest(
            check.name,
            entry.planned.shape,
            entry.adapter.label,
            self._seed,
            self._options.quick,
            without_probes + (shortfalls.SPARED_PROBES if entry.planned.is_past_fold else ()),
            self._timeout_s,
            step_budget(self._case_counts[check.name] or 1),
            self._sanitized.get(entry.planned.name),
            is_brief=entry.planned.is_past_fold,
            size=entry.planned.elements,
            budget=self._options.budget,
            has_accepted=check.name in self._with_entries,
        )

    def _task(self, entry: _Entry, without_probes: tuple[str, ...] = ()) -> Task:
        check = self._checks[entry.planned.check.name]
        return Task(
            "gpureport.case.pipeline:run_case",
            (self._request(entry, without_probes),),
            timeout_s=self._timeout_s,
            adapter=entry.adapter.label,
            group=check.name,
            announces=True,
            shared=check,
        )

    def _outcome(self, entry: _Entry, outcome: Done | Lost) -> CaseOutcome:
        if isinstance(outcome, Done):
            result: CaseOutcome = outcome.value
        else:
            seconds = (outcome.own_limit_s or self._timeout_s) if outcome.kind == "timeout" else 0.0
            result = CaseOutcome(self._request(entry).case(outcome.finding, seconds=seconds))
        loops = self._cut_loops.get(entry.planned.name) if entry.adapter.label == SIMULATOR else None
        case = shortfalls.with_omissions(shortfalls.stood_in(result, loops) if loops else result.case, entry.planned)
        if case.check in self._captured:  # the program ran it, so a feature that this adapter lacks is no excuse
            case = replace(case, is_captured=True)
            if case.kind == "unsupported" and entry.adapter.label != SIMULATOR:
                result = replace(result, needs_simulator=True)
        if entry.known or entry.planned.check.kernel:
            case = replace(case, known=entry.known, kernel=entry.planned.check.kernel)
        self._acceptances.add(result.comments)
        case = self._acceptances.applied_to(tolerate(case, entry.planned.check))
        arrays = zip(result.case.findings, result.saved, strict=False)
        self._saved.offer(case, next((saved for each, saved in arrays if each.message == case.message), None))
        self._proofs.note(entry.planned, result.extents)
        if result.cut_loops:
            self._cut_loops[entry.planned.name] = result.cut_loops
        if result.sanitized and len(self._found.chosen) > 1:
            self._sanitized[entry.planned.name] = result.sanitized
        if result.coverage:
            self._coverage[entry.planned.name] = result.coverage
        return replace(result, case=case)

    def _completed(self, entry: _Entry, case: Case) -> Case:
        if not case.told:
            return case
        case = replace(case, rerun=self._rerun(entry.id, entry.adapter.label, any(x.change for x in case.told)))
        return self._sources.with_context(with_calls(with_frame(case, entry.planned.check), entry.planned.check))

    def _rerun(self, id_: str, label: str, needs_base: bool = False) -> str:
        words, options = ["gpureport"], self._options
        adapter = label if options.use or label == SIMULATOR else None
        base = display_path(options.against.path) if needs_base and options.against and options.against.path else None
        if self._config.is_mapping:  # no command can name it
            given = {"filter": id_, "adapter": adapter, "seed": options.seed, "timeout": options.timeout_s}
            given |= {"budget": None if options.budget == 1 else options.budget, "quick": options.quick or None}
            given |= {"against": base, "accepted": display_path(options.accepted[0]) if options.accepted else None}
            arguments = [f"{name}={value!r}" for name, value in given.items() if value is not None]
            return f"gpureport.run({', '.join(['config', *arguments])})"
        if self._config.path and (path := display_path(self._config.path)) != DEFAULT_NAMES[0]:
            words += ["-c", path]
        words += ["-k", id_]
        words += ["--against", base] if base else []
        words += [word for path in options.accepted for word in ("--accepted", display_path(path))]
        words += ["--adapter", adapter] if adapter else []
        words += ["--seed", str(self._seed)] if self._seed or self._config.seed else []
        words += ["--timeout", f"{options.timeout_s:g}"] if options.timeout_s else []
        words += ["--budget", str(options.budget).removesuffix(".0")] if options.budget != 1 else []
        return shlex.join([*words, "--quick"] if options.quick else words)

    def _report(self, cases: list[Case]) -> Report:
        options, used = self._options, (entry.adapter for entry in self._entries)
        left_out = map(self._acceptances.applied_to, map(self._sources.with_context, left_out_cases(self._left_out)))
        said = (each for each in self._config.left_out if each.level == "note" or each not in self._left_out)
        report = Report(
            notice=self.notice,
            machine=options.machine or platform.node(),
            machine_named=bool(options.machine),
            shard=options.shard and "/".join(map(str, options.shard)),
            seed=self._seed,
            config=display_path(self._config.path) if self._config.path else "",
            config_hash=self._hash,
            hook_shaders_hash=self._hook_shaders_hash() if options.shard else "",
            complete=not self._pool.interrupted,
            budget=options.budget,
            quick=options.quick,
            strict=options.strict,
            filter=options.filter,
            planned=len(self),
            seconds=time.perf_counter() - self._started,
            adapters=tuple({each.label: each for each in (*self._found.chosen, *used)}.values()),
            cases=(*self._found.errors, *map(self._as_strict, (*cases, *left_out))),
            acceptances=tuple(sorted(self._acceptances.all, key=lambda each: astuple(each.place))),
            notes=(*(each.message for each in said), *self._on_reuse(cases)),
            against=self._against.comparison() if self._against else None,
            digests=self._check_digests if options.out and self._config.path else {},
            marks=marks_of(self._config) if any(case.told for case in cases) or self._left_out else {},
            proofs=self._proofs.found,
            coverage=joined(file for files in self._coverage.values() for file in files),
        )
        return conclude(report)

    def _on_reuse(self, cases: Sequence[Case]) -> Iterator[str]:
        if self._options.reuse and not self._options.earlier:
            yield f"nothing was reused, since {display_path(self._options.reuse)} has no report.json that can be read"
        elif self._against or self._options.earlier:
            yield note_on_reuse(cases, self._earlier.used)

    def _hook_shaders_hash(self) -> str:
        """Only workers call hooks. It is over every shard's cases: no two share one, so their own would not compare."""
        task, tasks = Task("gpureport.worker.shader_digest:shader_digest", timeout_s=self._timeout_s), []
        for case in self._of_all_shards.values():
            if not case.shaders:
                check = self._checks[case.check.name]
                tasks.append(replace(task, arguments=(case.shape, self._seed), group=check.name, shared=check))
        digests = sorted((at, each.value if isinstance(each, Done) else "") for at, each in self._pool.run(tasks))
        return hashlib.sha256(repr(digests).encode()).hexdigest()[:16] if tasks and not self._pool.interrupted else ""
