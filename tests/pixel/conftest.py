from tests.stable.conftest import hub  # noqa: F401
