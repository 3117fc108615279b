"""HTTP to one slurmrestd, with the token kept to that address and out of every message."""

import base64
import ipaddress
import json
import os
import re
import ssl
import time
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from slurm_advisor.cluster.slurm.rest.values import at, items, text
from slurm_advisor.cluster.slurm.runner import too_slow
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.source import read_text
from slurm_advisor.model.backend_settings import BackendSettings

MAX_ANSWER_BYTES = 1 << 30
_TOKEN = re.compile(r"(?:(?:export )?SLURM_JWT=)?(['\"]?)([\w-]+\.[\w-]+\.[\w-]+)\1", re.ASCII)
_USER = re.compile(r"[\w.@$-]*", re.ASCII)
_CONTROLLER_LOST = re.compile("unable to contact|timed out|zero bytes|connection", re.IGNORECASE)


class Answer(NamedTuple):
    status: int
    body: str
    document: Any  # None where the body is not JSON
    complaint: str  # empty for success, which the status alone does not tell


class Client:
    def __init__(self, settings: BackendSettings, timeout_s: int) -> None:
        self._settings, self._timeout_s = settings, timeout_s
        if not _USER.fullmatch(settings.rest_user):
            raise InputError("slurm.rest_user: this is not a user's name")
        socket = settings.rest_url[5:] if settings.rest_url.startswith("unix:/") else None
        url = httpx.URL("http://localhost") if socket else _checked_url(settings)
        self._needs_token = socket is None
        self._where = f"slurmrestd at {settings.rest_url}"
        self._http = httpx.Client(
            base_url=url,
            transport=httpx.HTTPTransport(
                uds=socket,
                verify=_authorities(settings.rest_ca_file, secure=url.scheme == "https"),
                # slurmrestd ties a connection to the first token that it saw there.
                limits=httpx.Limits(max_keepalive_connections=0),
            ),
            timeout=timeout_s,
            trust_env=False,  # a proxy would see the token
            follow_redirects=False,
        )

    def user(self) -> str:
        """Return whom the token names, or nothing without one. Only Slurm verifies it."""
        return self._user_of(self._token())

    def _user_of(self, token: str) -> str:
        if not token or self._settings.rest_user:
            return self._settings.rest_user
        try:
            claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        except ValueError:
            return ""
        name = text(claims, "sun", "username")
        return name if _USER.fullmatch(name) else ""

    def get(self, path: str) -> Answer:
        """Return a successful answer in JSON."""
        answer = self.request("GET", path)
        if answer.complaint:
            raise SlurmError(f"{self._where} failed on {path}: {answer.complaint}")
        return answer

    def request(self, method: str, path: str, document: Any = None) -> Answer:
        """Raise SlurmError unless Slurm itself weighed the request."""
        token = self._token()
        status, body = self._exchange(method, path, document, token)
        if status in (401, 511):
            raise SlurmError(f"{self._where} refused us; has the token expired? (HTTP {status})")
        if 300 <= status < 400:
            raise SlurmError(f"{self._where} redirects, which we do not follow; mend rest_url")
        try:
            parsed = json.loads(body, strict=False)
        except (ValueError, RecursionError):
            parsed = None
        complaint = _complaint(status, parsed)
        complaint = " ".join((complaint.replace(token, "(token)") if token else complaint).split())
        complaint = "".join(filter(str.isprintable, complaint[:200]))
        if _CONTROLLER_LOST.search(complaint):
            raise SlurmError(f"{self._where} cannot reach Slurm: {complaint}")
        return Answer(status, body, parsed, complaint)

    def _exchange(self, method: str, path: str, document: Any, token: str) -> tuple[int, str]:
        # 22.05 takes no token without its user's name.
        named = {"X-SLURM-USER-TOKEN": token, "X-SLURM-USER-NAME": self._user_of(token)}
        headers = {"Accept": "application/json"} | {key: one for key, one in named.items() if one}
        deadline, body = time.monotonic() + self._timeout_s, bytearray()
        try:
            with self._http.stream(method, path, json=document, headers=headers) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise too_slow("slurmrestd", self._timeout_s)
                    if len(body) > MAX_ANSWER_BYTES:
                        raise SlurmError(f"{self._where} sent more than 1 GiB; choose commands")
        except httpx.TimeoutException:
            raise too_slow("slurmrestd", self._timeout_s) from None
        except httpx.ConnectError as error:
            raise SlurmError(f"cannot reach {self._where}: {error}") from None
        except httpx.HTTPError as error:  # whose text may quote what was sent
            raise SlurmError(f"{self._where} broke off ({type(error).__name__})") from None
        return response.status_code, body.decode(errors="replace")

    def _token(self) -> str:
        """Read it afresh for each request, since tokens expire and are replaced."""
        place = self._settings.rest_token_file
        written = read_text(Path(place), max_bytes=1 << 16) if place else os.getenv("SLURM_JWT", "")
        if not place and not written:
            if self._needs_token:
                raise InputError("slurmrestd needs a token: set slurm.rest_token_file or SLURM_JWT")
            return ""
        found = _TOKEN.fullmatch(written.strip())
        if not found:
            raise InputError(
                f"{place or 'SLURM_JWT'}: it holds no token as `scontrol token` prints"
            )
        return found[2]


def _checked_url(settings: BackendSettings) -> httpx.URL:
    """The address is not quoted back, since it may hold a secret."""
    try:
        url = httpx.URL(settings.rest_url)
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    well_formed = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16
    if not well_formed or url.userinfo or url.query:
        raise InputError(
            "slurm.rest_url: the backend rest needs unix:/PATH or http(s)://HOST:PORT in the config"
        )
    if url.scheme == "http" and not _is_loopback(url.host) and not settings.rest_token_in_clear:
        raise InputError(
            f"slurm.rest_url: http would send the token in clear to {url.host};"
            " use https, or set rest_token_in_clear = true"
        )
    return url


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _authorities(ca_file: str, *, secure: bool) -> ssl.SSLContext:
    if not secure:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused, and quick to make
    try:
        return ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        raise InputError(f"slurm.rest_ca_file: cannot use {ca_file}: {error.strerror}") from None


def _complaint(status: int, document: Any) -> str:
    """22.05 reports errors with HTTP 200, and later releases an array's under `results`."""
    if not isinstance(document, dict):
        return f"HTTP {status}, and no JSON"
    failed = [result for result in items(document.get("results")) if at(result, "error_code")]
    for error in (*failed, *items(document.get("errors"))):
        return text(error, "error") or text(error, "description") or "an error with no text"
    return "" if status == httpx.codes.OK else f"HTTP {status}"
