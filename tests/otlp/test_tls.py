"""Whether gRPC uses TLS, in `export` and in the tracer."""

import subprocess
from unittest.mock import Mock

import pytest
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._export._collector import Collector
from mechtrace_attribution._export import collector
from tests.tracing.collectors import grpc_collector


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    key, certificate = (tmp_path_factory.mktemp("tls") / "file.pem" for _ in range(2))
    words = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*words.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return key, certificate


def set_variables(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))


def trace(endpoint):
    mt.init("store", otlp_endpoint=endpoint)
    with mt.run():
        pass
    return mt.flush()


@pytest.mark.parametrize(
    ("scheme", "variables", "tls"),
    [
        ("", {"INSECURE": "false"}, True),
        ("", {"INSECURE": "true", "TRACES_INSECURE": "FALSE"}, True),
        ("", {"INSECURE": "false", "TRACES_INSECURE": ""}, True),
        ("", {"INSECURE": "false", "TRACES_INSECURE": " True"}, False),
        ("", {"INSECURE": "true"}, False),
        ("https://", {"INSECURE": "true"}, True),
        ("http://", {}, False),
    ],
)
@pytest.mark.parametrize("in_variable", [False, True])
def test_the_variable_decides_for_a_bare_address(monkeypatch, keys, scheme, variables, tls, in_variable):
    with grpc_collector([key.read_bytes() for key in keys] if tls else None) as server:
        endpoint = server.endpoint.replace("http://", scheme)
        set_variables(monkeypatch, PROTOCOL="grpc", CERTIFICATE=keys[1], **variables)
        if in_variable:
            set_variables(monkeypatch, ENDPOINT=endpoint)
            endpoint = None
        assert trace(endpoint)
        assert ma.export(store="store", endpoint=endpoint).spans == 1
    assert len(server.spans) == 2


def test_plaintext_is_the_default_and_no_fallback(monkeypatch, caplog):
    monkeypatch.setattr(collector, "_BACKOFF", ())
    set_variables(monkeypatch, PROTOCOL="grpc")
    with grpc_collector() as server:
        endpoint = server.endpoint.removeprefix("http://")
        assert trace(endpoint)
        ma.export(store="store", endpoint=endpoint)
        assert (len(server.spans), caplog.text) == (2, "")
        set_variables(monkeypatch, INSECURE="false")
        with pytest.raises(ma.MechtraceError, match="cannot export to https://"):
            ma.export(store="store", endpoint=endpoint)
    assert len(server.spans) == 2


@pytest.mark.parametrize(
    ("endpoint", "insecure", "warns"),
    [
        ("collector.invalid:4317", "", True),
        ("http://192.0.2.1:4317", "", True),
        ("collector.invalid:4317", "true", False),
        ("collector.invalid:4317", "false", False),
        ("https://collector.invalid:4317", "", False),
        ("localhost:4317", "", False),
        ("[::1]:4317", "", False),
    ],
)
@pytest.mark.parametrize("sender", ["export", "tracer"])
def test_plaintext_beyond_loopback_gets_a_warning(monkeypatch, caplog, endpoint, insecure, warns, sender):
    """No channel is opened: `export` opens one only to deliver, and the tracer's exporter is a mock."""
    set_variables(monkeypatch, INSECURE=insecure)
    monkeypatch.setattr(trace_exporter, "OTLPSpanExporter", Mock())
    if sender == "export":
        collector.CollectorTarget(endpoint, None, {})
    else:
        Collector.configured(endpoint, None).exporter()
    assert ("without TLS" in caplog.text) == warns
