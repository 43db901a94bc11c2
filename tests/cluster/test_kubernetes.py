import pytest


@pytest.mark.services
def test_on_a_real_api_server(without_a_network, monkeypatch):
    # How long the server waits before it has a cancelled run's Job deleted.
    monkeypatch.setenv(
        "PREFECT_SERVER_SERVICES_CANCELLATION_CLEANUP_CANCELLING_TIMEOUT_SECONDS", "10"
    )
    without_a_network("api_server.py")
