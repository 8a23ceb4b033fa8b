import os

import pytest
from hypothesis import HealthCheck, settings

# Property tests are seeded and quick, and a kernel that compiles on first use is no failure.
settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def _refuse_skip(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.getenv("ARRAYWISE_REQUIRE_ALL"):
        report.outcome = "failed"
        report.longrepr = f"ARRAYWISE_REQUIRE_ALL allows no skip: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))
