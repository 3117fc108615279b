"""The token's safety, and servers that are not a healthy slurmrestd."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from slurm_advisor.cluster.slurm.rest.backend import RestBackend
from slurm_advisor.cluster.slurm.rest.client import Client
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.model.backend_settings import BackendSettings

TOKEN = "head.SECRET.mark"


@pytest.fixture
def serve(monkeypatch):
    """Start a server on loopback that gives one answer, and keeps the tokens that it is sent."""
    monkeypatch.setenv("SLURM_JWT", TOKEN)
    servers = []

    def start(status=200, body="{}", **headers):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.server.tokens.append(self.headers["X-SLURM-USER-TOKEN"])
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body.encode())

        server = HTTPServer(("127.0.0.1", 0), Handler)
        server.tokens, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def client(url, **settings):
    return Client(BackendSettings(rest_url=url, **settings), timeout_s=30)


def test_no_token_in_clear_beyond_loopback_unless_allowed():
    """Making a client sends nothing."""
    with pytest.raises(InputError, match="in clear"):
        client("http://slurm.invalid:6820")
    client("http://slurm.invalid:6820", rest_token_in_clear=True)
    client("https://slurm.invalid:6820")


@pytest.mark.parametrize(
    "url", ["", "localhost:6820", "unix:relative", "http://me:SECRET@localhost", "http://[::1"]
)
def test_bad_addresses(url):
    with pytest.raises(InputError, match="rest_url") as failure:
        client(url)
    assert "SECRET" not in str(failure.value)


def test_no_proxy_and_no_redirect_gets_the_token(serve, monkeypatch):
    other = serve()
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, other.url)
    monkeypatch.setenv("no_proxy", "")
    server = serve(307, Location=other.url)
    with pytest.raises(SlurmError, match="redirects"):
        client(server.url).get("/")
    assert (server.tokens, other.tokens) == ([TOKEN], [])


def test_a_replaced_token_file_is_read_again(serve, tmp_path):
    server, path = serve(), tmp_path / "token"
    asking = client(server.url, rest_token_file=str(path))
    for written in ("SLURM_JWT=a.b.c\n", "\ufeffd.e.f\r\n"):
        path.write_text(written)
        asking.get("/")
    assert server.tokens == ["a.b.c", "d.e.f"]


@pytest.mark.parametrize("token", ["", "SECRET", "a.SECRET.c\nHost: x"])
def test_a_missing_or_broken_token(serve, monkeypatch, token):
    server = serve()
    monkeypatch.setenv("SLURM_JWT", token)
    with pytest.raises(InputError, match="SLURM_JWT") as failure:
        client(server.url).get("/")
    assert ("SECRET" in str(failure.value), server.tokens) == (False, [])


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, json.dumps({"errors": [{"error": f"bad\n{TOKEN}"}]}), r"bad \(token\)$"),
        (401, TOKEN, "expired"),
        (502, f"<html>{TOKEN}", "HTTP 502, and no JSON"),
        (200, '{"meta": {"slu', "no JSON"),
        (200, "{}", "no release"),
        (404, "", "offers no API"),
    ],
)
def test_a_bad_answer_gives_one_line(serve, status, body, cause):
    with pytest.raises(SlurmError, match=cause) as failure:
        RestBackend(Runner(), client(serve(status, body).url)).snapshot()
    assert "SECRET" not in str(failure.value)


def test_no_server(tmp_path):
    with pytest.raises(SlurmError, match="cannot reach slurmrestd"):
        client(f"unix:{tmp_path}/none").get("/")
