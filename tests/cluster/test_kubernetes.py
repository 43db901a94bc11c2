import pytest


@pytest.mark.services
def test_on_a_real_api_server(without_a_network):
    without_a_network("api_server.py")
