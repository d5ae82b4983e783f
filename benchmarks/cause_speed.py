"""How often a wrong number is traced to its line, and what that costs: cause_speed.py

Each twin of the corpus and of tests/slips that only gives wrong numbers is checked with and without the search, in
turn, by one warm worker. So the times leave out start-up, which would make the search's share look smaller.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from gpureport.config.loader import load_config
from gpureport.results.report import Report
from gpureport.runner.options import Options
from gpureport.runner.pool import Pool
from gpureport.runner.suite import Suite

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import corpus_samples
import slip_samples


def timed(sample, pool: Pool, finds_causes: bool) -> tuple[Report, float]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.wgsl").write_text(sample.kernel)
        (config := Path(folder, "gpureport.yml")).write_text(sample.config)
        started = time.perf_counter()
        report = Suite(load_config(config), Options(use=["lavapipe"], finds_causes=finds_causes), pool).run()
        return report, time.perf_counter() - started


def main() -> None:
    corpus = {title: fault for title, (_, fault) in corpus_samples.FAULTS.items() if fault["kind"] == "mismatch"}
    sets = {
        "corpus": [(corpus_samples.twin(title), fault["line"]) for title, fault in corpus.items()],
        "slips": [(slip_samples.slipped(title), slip_samples.edited_line(title)) for title in slip_samples.SLIPS],
    }
    with Pool(1) as pool:
        for name, twins in sets.items():
            named, times = 0, []
            for sample, line in twins:
                timed(sample, pool, False)  # so that the driver has compiled it
                (report, with_search), (_, without) = timed(sample, pool, True), timed(sample, pool, False)
                finding = next(case.finding for case in report.cases if case.finding)
                named += line in {place.line for place in finding.places}
                times.append((with_search, without))
            ratios, whole = [one / other for one, other in times], sum(x for x, _ in times) / sum(x for _, x in times)
            print(f"{name}: {named} of {len(twins)} at their line; {whole:.2f} times the time in all,", end=" ")
            print(f"median {median(ratios):.2f}, most {max(ratios):.2f}", end="; ")
            print(f"at most {max(one - other for one, other in times):.2f} s more")


if __name__ == "__main__":
    main()
