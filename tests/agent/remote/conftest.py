from tests.standins.coder.fixtures import coder  # noqa: F401
