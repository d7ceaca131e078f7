from tests.importing.conftest import bench  # noqa: F401
