import pytest

from tests.support.rclone import use_release, webdav


@pytest.fixture
def remote(request, site):
    """A WebDAV remote with the current Rclone, or with the release that a test asks for."""
    use_release(site, getattr(request, "param", "rclone-current"))
    with webdav(site) as served:
        yield served
