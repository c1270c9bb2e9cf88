"""The user's own authorities hold for the proxy and for the agent, however the file is saved."""

import ssl

import pytest
import trustme

from replaykit.proxy.intercept.authority import Authority
from replaykit.proxy.user_network import tls_context

PEM = trustme.CA().cert_pem.bytes()
DER = ssl.PEM_cert_to_DER_cert(PEM.decode())
FILES = {
    "cr": PEM.replace(b"\n", b"\r"),
    "crlf": PEM.replace(b"\n", b"\r\n"),
    "utf-16": PEM.decode().encode("utf-16"),
    "indented": PEM.replace(b"\n", b"\n  "),
    "der": DER,
}


@pytest.mark.parametrize("kind", FILES)
def test_a_bundle_is_read_in_any_spelling(tmp_path, kind):
    (bundle := tmp_path / "company.crt").write_bytes(FILES[kind])
    environment = {"REQUESTS_CA_BUNDLE": str(bundle)}

    agents = Authority().variables(environment, tmp_path)["REQUESTS_CA_BUNDLE"]

    for context in (tls_context(environment), ssl.create_default_context(cafile=agents)):
        assert DER in context.get_ca_certs(binary_form=True)
