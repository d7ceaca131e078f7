from tests.importing.conftest import bench

__all__ = ["bench"]
