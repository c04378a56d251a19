from tests.support.training import quick_collections  # noqa: F401
