import pytest

# Registered before any test imports it, so that its failed assertions show their values.
pytest.register_assert_rewrite("tests.world")


def pytest_configure(config):
    config.addinivalue_line("markers", "world(**options): the arguments of the `world` fixture's World")
