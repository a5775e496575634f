import signal

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402

# A shell's background job ignores SIGINT, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_report_header():
    return f"torch {harness.torch.__version__}, cases run: {harness.WAY}"


@pytest.fixture(scope="session")
def warm():
    process = harness.WarmProcess()
    yield process
    process.close()


@pytest.fixture
def compare(warm, tmp_path):
    """compare(script, a, b) runs script(a) and script(b), and returns the pair of runs."""
    return harness.Comparer(warm, tmp_path)
