"""--intercept beside mitmproxy, with TLS on both sides of each.

python -m benchmarks.interception [ROUNDS] [CASE...]
"""

import json
import ssl
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import trustme

from benchmarks import proxies
from benchmarks.proxies import Case
from replaykit.load import servers

AGENT = """import os, sys
print(os.environ["HTTPS_PROXY"], os.environ["NODE_EXTRA_CA_CERTS"], flush=True)
sys.stdin.read()"""
CASES = {name: case for name, case in proxies.CASES.items() if case.lanes > 1}
CASES["400 kB, 100 at once"] = Case(True, 100, 8)  # mitmproxy is slow to open it for replay
CASES["4 kB, a connection each, 10 at once"] = Case(False, 10, 20, kept=False)


@contextmanager
def replaykit(upstream, authority, *arguments):
    command = ["env", f"SSL_CERT_FILE={authority}", sys.executable, "-m", "replaykit", *arguments]
    with servers.serve([*command, "--", sys.executable, "-S", "-c", AGENT], authority.parent) as it:
        proxy, _, bundle = it.url.partition(" ")
        yield proxies.Target(upstream.url, it.pid, proxy, ssl.create_default_context(cafile=bundle))


@contextmanager
def mitmproxy(upstream, authority, *flags):
    trust = ["--set", f"ssl_verify_upstream_trusted_ca={authority}"]
    with proxies.mitmdump("regular", authority.parent, *trust, *flags) as it:
        tls = ssl.create_default_context(cafile=authority.with_name("mitmproxy-ca-cert.pem"))
        yield proxies.Target(upstream.url, it.pid, it.url, tls)


def recorders(authority, case, upstream, folder):
    record = partial(replaykit, upstream, authority, "record", "--intercept", "127.0.0.1", "--out")
    write = ["-w", folder / "run.mitm", *proxies.STREAMING * case.streamed]
    return {
        "replaykit": partial(record, folder / "run.jsonl"),
        "replaykit --quiet": partial(record, folder / "quiet.jsonl", "--quiet"),
        "mitmproxy": partial(mitmproxy, upstream, authority, *write),
    }


def replayers(authority, upstream, folder):
    replay = ["replay", folder / "run.jsonl", "--allow-unused"]
    read = ["-S", folder / "run.mitm", *proxies.OFFLINE]
    return {
        "replaykit": partial(replaykit, upstream, authority, *replay),
        "mitmproxy": partial(mitmproxy, upstream, authority, *read),
    }


def compare(rounds=5, names=CASES):
    with tempfile.TemporaryDirectory() as folder:
        ca, authority, leaf = trustme.CA(), Path(folder, "ca.pem"), Path(folder, "leaf.pem")
        ca.cert_pem.write_to_path(authority)
        ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(leaf)
        with proxies.fixed_upstream(leaf) as upstream:
            tools = partial(recorders, authority), partial(replayers, authority)
            return proxies.side_by_side(rounds, {n: CASES[n] for n in names}, upstream, *tools)


if __name__ == "__main__":
    print(json.dumps(compare(int((sys.argv[1:] or [3])[0]), sys.argv[2:] or CASES)))
