"""A certificate authority for one run. Its key stays in memory, and it is in no system store."""

import os
import ssl
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import certifi
import trustme

from replaykit.proxy.intercept import AUTHORITY_NAME
from replaykit.proxy.user_network import read_certificates

#: Each of these replaces a client's own roots. Clients fall back from one to another.
_REPLACING = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
_ADDING = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")
_ONLY_IF_SET = ("CODEX_CA_CERTIFICATE", "PIP_CERT", "HTTPLIB2_CA_CERTS")
_LIFE = timedelta(days=30)


class Authority:
    def __init__(self) -> None:
        self._ca = trustme.CA(organization_name=AUTHORITY_NAME, path_length=0)
        self.context_for = lru_cache(256)(self._new_context)

    def _new_context(self, host: str) -> ssl.SSLContext:
        """Return what a server needs to pass for `host`."""
        context, now = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), datetime.now(UTC)
        context.set_alpn_protocols(["http/1.1"])
        leaf = self._ca.issue_cert(host, not_before=now - timedelta(days=1), not_after=now + _LIFE)
        leaf.configure_cert(context)
        return context

    def variables(self, environment: Mapping[str, str], folder: Path) -> dict[str, str]:
        """Write bundles that add this authority to those the user trusts, and name them."""
        system = ssl.get_default_verify_paths()
        usual = [certifi.where(), system.cafile, environment.get("SSL_CERT_DIR")]
        general = (*usual, *map(environment.get, _REPLACING))
        bundles: dict[tuple[str | None, ...], str] = {}
        variables = {}
        for name in (*_REPLACING, *_ADDING, *filter(environment.get, _ONLY_IF_SET)):
            own = environment.get(name)
            sources = (own,) if own or name in _ADDING else general
            if sources not in bundles:
                path = folder / f"{name.lower()}.pem"
                path.write_bytes(b"\n".join([*_certificates(sources), self._ca.cert_pem.bytes()]))
                bundles[sources] = str(path)
            variables[name] = bundles[sources]
        return variables


def _certificates(sources: Iterable[str | None]) -> Iterable[bytes]:
    """Return the distinct certificates in files and folders. A private key is never copied."""
    found: dict[bytes, None] = {}
    names = [name for source in sources if source for name in source.split(os.pathsep) if name]
    for source in map(Path, dict.fromkeys(names)):
        for path in sorted(source.glob("*")) or [source]:
            found |= dict.fromkeys(map(str.encode, read_certificates(path)))
    return found
