"""Reads the user's own proxy and certificate authorities, which hold on the way out."""

import ipaddress
import os
import re
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import certifi

from replaykit.proxy.exchange import UpstreamError
from replaykit.proxy.routes import is_loopback

_CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "GIT_SSL_CAINFO", "DENO_CERT"),
)
_CERTIFICATE = re.compile(
    r"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END [A-Z ]+-----", re.A
)


def corporate_proxy(environment: Mapping[str, str], scheme: str, host: str) -> str | None:
    if is_loopback(host):
        return None
    names = (f"{scheme}_proxy", "all_proxy", "no_proxy")
    own, general, exempt = (environment.get(n, environment.get(n.upper(), "")) for n in names)
    if proxy := own or general:
        if urllib.request.proxy_bypass_environment(host, {"no": exempt}):  # type: ignore[attr-defined]
            return None
        for network in exempt.split(","):
            with suppress(ValueError):
                if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), False):
                    return None
    elif environment is os.environ and not urllib.request.proxy_bypass(host):
        proxy = urllib.request.getproxies().get(scheme, "")  # the settings of macOS and Windows
    if proxy.lower().startswith("socks"):
        advice = "Set HTTPS_PROXY to an HTTP one."
        raise UpstreamError("connect", f"a SOCKS proxy is not supported. {advice}")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def outside_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Copy the environment and the system's proxies, before an agent's variables replace them."""
    system = urllib.request.getproxies() if environment is os.environ else {}
    return {f"{scheme}_proxy".upper(): url for scheme, url in system.items()} | dict(environment)


def tls_context(environment: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context()  # OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR
    for bundle in {certifi.where(), *filter(None, map(environment.get, _CA_VARIABLES))}:
        try:
            context.load_verify_locations(*((None, bundle) if Path(bundle).is_dir() else (bundle,)))
        except OSError:  # OpenSSL refuses a whole file for its line ends, or for one bad entry
            for certificate in read_certificates(Path(bundle)):
                with suppress(OSError, ValueError):
                    context.load_verify_locations(cadata=certificate)
    return context


def read_certificates(path: Path) -> list[str]:
    """Return a file's certificates as plain PEM, whatever its line ends, and from UTF-16 or DER."""
    try:
        data = path.read_bytes()
    except OSError:  # one for another program may be missing
        return []
    text = data.replace(b"\0", b"").decode("ascii", "ignore")
    if found := _CERTIFICATE.findall("\n".join(filter(None, map(str.strip, text.splitlines())))):
        return found
    with suppress(OSError, ValueError):
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).load_verify_locations(cadata=data)
        return list(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(binary_form=True)))
    return []
