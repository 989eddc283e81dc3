import argparse
from collections.abc import Sequence
from dataclasses import asdict

from manygpu.bench import SUITES, run_suites
from manygpu.bench.result import Result
from manygpu.cli.output import print_json, print_line, print_progress, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def run(arguments: argparse.Namespace) -> int:
    results = list(run_suites(arguments.suites, print_progress))
    if arguments.json:
        print_json({"results": [asdict(result) for result in results]})
        return 0
    for table in dict.fromkeys(result.table for result in results):
        _print_results(table, [result for result in results if result.table == table])
    return 0


def _print_results(title: str, results: Sequence[Result]) -> None:
    columns = list(dict.fromkeys(name for result in results for name in result.figures))
    shows_variant = any(result.variant for result in results)
    rows = [
        [result.case, *(_figure(result.figures.get(name)) for name in columns)]
        + [result.variant] * shows_variant
        for result in results
    ]
    print_table([title, *columns] + ["variant"] * shows_variant, rows)
    print_line()


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
