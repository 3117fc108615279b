import pytest

from tests.support.commands import require_root


@pytest.fixture
def site(module_cluster):
    """The module's cluster, with an empty queue."""
    require_root()
    yield module_cluster
    module_cluster.reset()
