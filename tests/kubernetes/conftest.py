import pytest

from control_plane import ControlPlane
from kubelet import MACHINE


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.start()
        plane.request("POST", "/api/v1/nodes", {"metadata": {"name": MACHINE}})
        yield plane
    finally:
        plane.stop()
