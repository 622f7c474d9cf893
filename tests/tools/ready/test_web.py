import gzip
import json
import logging
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from coquina.errors import ConfigurationError
from coquina.tools import ToolError
from coquina.tools.ready import http, web
from coquina.tools.ready.web import Hosts
from tools.ready.support import call


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        route, _, rest = self.path[1:].partition("?")
        data = {"phone": "5550101", "auth": self.headers.get("Authorization")}
        status, headers, body = {
            "to": (302, {"Location": rest, "Set-Cookie": "session=abcdef"}, b""),
            "loop": (302, {"Location": "/loop"}, b""),
            "page": (200, {"Content-Type": "text/html"}, b"<script>x</script><p>Hi <b>all</b></p>"),
            "price": (200, {"Content-Type": "application/json"}, b'{"price": 1.10}'),
            "packed": (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 500_000)),
        }.get(route, (200, {"Content-Type": "application/json"}, json.dumps(data).encode()))
        time.sleep(1 if route == "slow" else 0)
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if tls else 'http'}://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site():
    with serving() as server:
        yield server


@pytest.fixture
def other():
    with serving() as server:
        yield server


def certified(file):
    """A server's context, with a new certificate for 127.0.0.1 that is written to the file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={file.stem}"), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    file.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    return context


@pytest.fixture
def secure(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(file := tmp_path / "trusted.pem"))
    web._certificates.cache_clear()  # They are read once in a process.
    with serving(certified(file)) as server:
        yield server
    web._certificates.cache_clear()


def test_https_needs_a_trusted_certificate_for_that_very_host(secure, tmp_path):
    assert call(http([secure.host]), url=f"{secure.url}/page").result["content"] == "Hi all"
    with serving(certified(tmp_path / "unknown.pem")) as unknown:
        for host in (unknown.host, f"localhost:{secure.server_port}"):
            assert "certificate" in call(http([host]), url=f"https://{host}").error
    assert (len(secure.seen), unknown.seen) == (1, [])


def test_a_redirect_may_lead_to_https_and_never_from_it(secure, site):
    tool = http([secure.host, site.host], headers={secure.url: {"Authorization": "Bearer key"}})
    assert "from https" in call(tool, url=f"{secure.url}/to?{site.url}").error
    assert not site.seen
    assert call(tool, url=f"{site.url}/to?{secure.url}").status == "ok"
    sent = [server.seen[-1].headers["Authorization"] for server in (site, secure)]
    assert sent == [None, "Bearer key"]


@pytest.mark.parametrize(("trusted", "value"), [(False, "[EMAIL_1]"), (True, "dana@example.com")])
def test_a_host_receives_pseudonyms_unless_trusted(site, trusted, value):
    tool = http([site.host], trusted=trusted, methods=["POST"])
    data = {"who": "[EMAIL_1]"}
    used = call(tool, item="dana@example.com", url=site.url, method="POST", query=data, body=data)
    assert used.sent == '{"status":200,"content":{"phone":"[PHONE_1]","auth":null}}'
    assert unquote(site.seen[0].path) == f"/?who={value}"
    assert json.loads(site.seen[0].body) == {"who": value}


def test_html_becomes_text_and_only_get_is_allowed(site):
    assert call(http([site.host]), url=f"{site.url}/page").result["content"] == "Hi all"
    assert "GET" in call(http([site.host]), url=site.url, method="POST").error
    assert len(site.seen) == 1


def test_no_other_address_is_reached(site, other):
    for url in [
        other.url,
        f"{site.url}/to?{other.url}",
        f"{site.url}/to?//{other.host}",
        f"http://{site.host}@{other.host}/",
        f"http://me:pw@{site.host}/",
        f"ftp://{site.host}/",
    ]:
        assert "not allowed" in call(http([site.host]), url=url).error, url
    assert not other.seen


def test_hosts_are_matched_exactly():
    hosts = Hosts(["API.example.com", "*.example.org", "example.net:8443", "bücher.example"], {})
    for url in [
        *("https://api.EXAMPLE.com:443/", "http://a.b.example.org", "https://example.net:8443"),
        "https://xn--bcher-kva.example",
    ]:
        assert hosts.checked(httpx2.URL(url))
    for url in [
        *("https://api.example.com:8443", "http://api.example.com:443", "https://example.org"),
        *("https://api.example.com.test", "https://badexample.org", "https://example.net"),
        *("https://a.test%2f.example.org", "https://a.test#.example.org", "//api.example.com"),
        *("https://api.example.com:0", "https://.example.org"),
    ]:
        with pytest.raises(ToolError):
            hosts.checked(httpx2.URL(url))


def test_headers_stay_with_their_origin_and_nothing_is_logged(site, other, caplog, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", other.url)
    caplog.set_level(logging.DEBUG)
    tool = http([site.host, other.host], headers={site.url: {"Authorization": "Bearer opensesame"}})
    assert call(tool, url=f"{site.url}/to?{other.url}/?q=whitlock").status == "ok"
    assert "opensesame" not in call(tool, url=site.url).sent
    assert [each.headers["Authorization"] for each in site.seen] == ["Bearer opensesame"] * 2
    assert [each.headers["Authorization"] for each in other.seen] == [None]
    assert not any(each.headers["Cookie"] for each in site.seen + other.seen)
    assert not any(word in caplog.text for word in ("whitlock", "opensesame", "abcdef"))


def test_size_time_and_redirects_are_limited(site):
    assert "bytes" in call(http([site.host], max_bytes=10_000), url=f"{site.url}/packed").error
    assert "5 times" in call(http([site.host]), url=f"{site.url}/loop").error
    assert call(http([site.host], timeout=0.2), url=f"{site.url}/slow").status == "timeout"


@pytest.mark.parametrize("hosts", [[], "example.com", ["*"], ["https://example.com/a"]])
def test_wrong_hosts_fail_early(hosts):
    with pytest.raises(ConfigurationError):
        http(hosts)


@pytest.mark.parametrize("shown", ["[EMAIL_1]", "%5BEMAIL_1%5D"])
def test_a_value_that_is_restored_in_a_url_arrives_whole(site, shown):
    url = f"{site.url}/find?who={shown}&page=2"
    call(http([site.host], trusted=True), item="dana+shop@example.com", url=url)
    assert parse_qsl(urlsplit(site.seen[0].path).query) == [
        ("who", "dana+shop@example.com"),
        ("page", "2"),
    ]


def test_numbers_reach_the_model_as_they_were_spelt(site):
    assert '{"price":1.10}' in call(http([site.host]), url=f"{site.url}/price").sent
