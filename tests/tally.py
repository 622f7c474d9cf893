"""Lets several runs, each with more installed, make up a suite in which each test passes once."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--tally",
        type=Path,
        metavar="FILE",
        help="Leave out the tests that FILE lists, and add those that pass.",
    )
    parser.addoption("--no-skips", action="store_true", help="Fail if any test is skipped.")


def pytest_collection_modifyitems(config, items):
    if (tally := config.option.tally) and tally.exists():
        passed = set(tally.read_text("utf-8").splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workerinput"):  # The process that started the workers has all the reports.
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if config.option.tally:
        with config.option.tally.open("a", encoding="utf-8") as tally:
            tally.writelines(f"{report.nodeid}\n" for report in reporter.stats.get("passed", ()))
    if config.option.no_skips and reporter.stats.get("skipped"):
        reporter.write_line("\nA test that is skipped here has run nowhere.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
