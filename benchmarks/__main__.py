"""Time covey beside its baselines, and write the pages in docs/benchmarks."""

import argparse
import os
import pkgutil
import re
import sys
from pathlib import Path

from benchmarks import suites
from benchmarks.harness import HEADER, format_table, load_suite, run_case
from benchmarks.sweep import run_sweep

PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"


def run_suite(name: str, only: str | None, with_baselines: bool) -> str:
    """Run a suite, or the cases of it whose names contain `only`, and return its page."""
    suite = load_suite(name)
    rows = []
    for index, case in enumerate(getattr(suite, "CASES", [])):
        if only is None or only in case.name:
            try:
                rows.append(run_case(name, index, with_baselines))
            except FileNotFoundError as error:
                print(f"{case.name}: skipped, {error}")
            else:
                print(" | ".join(rows[-1]), flush=True)
    parts = ["# " + suite.__doc__.strip()] + ([format_table(HEADER, rows)] if rows else [])
    if hasattr(suite, "build_report") and only in (None, "report"):
        parts.append(suite.build_report())
        print(parts[-1], flush=True)
    if hasattr(suite, "SWEEP") and (only is None or only.startswith("sweep")):
        parts.append(run_sweep(name, (only or "").partition(":")[2]))
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    machine = f"{len(os.sched_getaffinity(0))} cores of an {processor[0]}"
    parts.append(
        f"Written by `python -m benchmarks {name} --write` on {machine}. See the [method](README.md)."
    )
    return "\n\n".join(parts) + "\n"


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__) if module.name[0] != "_"]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(names)}; by default all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="rewrite each suite's page")
    mode.add_argument("--only", help="run the cases whose names contain this, 'report' or 'sweep[:INPUT]'")
    parser.add_argument("--alone", action="store_true", help="time covey without its baselines")
    args = parser.parse_args()
    if args.write and args.alone:
        parser.error("a page needs the baselines' times; drop --alone")
    has_mismatch = False
    for name in args.suites or names:
        page = run_suite(name, args.only, not args.alone)
        has_mismatch |= "DISAGREE" in page
        if args.write:
            (PAGES / f"{name}.md").write_text(page, encoding="utf-8")
    sys.exit("Some results disagree." if has_mismatch else 0)


if __name__ == "__main__":
    main()
