"""Globus's proxies against our verifier, ours against Globus, and a Java stub over mutual TLS."""

import os
import shutil

import pytest

from gridcontainer.client import Client
from gridcontainer.messages.core import ListServices
from gridcontainer.security import pki
from gridcontainer.soap import NotAuthorized
from tests.interop import tools
from tests.outside import need_program
from tests.pki import ALICE, Grid, secure


@pytest.fixture
def grid(tmp_path):
    return Grid(tmp_path)


@pytest.fixture
def globus(grid, tmp_path):
    """Runs grid-proxy-init as alice, and gives the file that it makes."""
    grid.user("alice").write(tmp_path / "usercert.pem", tmp_path / "userkey.pem")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "X509_CERT_DIR": str(grid.folder),
        "X509_USER_CERT": str(tmp_path / "usercert.pem"),
        "X509_USER_KEY": str(tmp_path / "userkey.pem"),
    }

    def init(name, *options):
        tools.run(need_program("grid-proxy-init"), "-out", tmp_path / name, *options, env=environment)
        return tmp_path / name

    return init


def test_what_grid_proxy_init_makes(grid, globus):
    def judged(path):
        return pki.verify_chain(pki.Credential.read(path).chain, grid.trust)

    def below(path, *options):
        return globus(f"{path.name}-", "-cert", path, "-key", path, *options)

    full, limited = globus("full"), globus("limited", "-limited")
    short = globus("short", "-path-length", "1")
    assert (judged(full).subject, judged(full).limited) == (ALICE, False)
    assert judged(below(full)).subject == ALICE
    assert judged(limited).limited
    assert judged(below(limited, "-limited")).limited
    assert judged(below(short)).subject == ALICE
    for path, cause in [
        (below(short.with_name("short-")), "than its path length allows"),
        (globus("independent", "-independent"), "is independent"),
        (globus("old", "-old"), "not an RFC 3820 proxy"),
        (globus("draft", "-draft"), "unhandled critical extension"),
    ]:
        with pytest.raises(NotAuthorized, match=cause):
            judged(path)


def test_globus_reads_our_proxies(grid):
    for limited, kind in ((False, "impersonation"), (True, "limited")):
        path = grid.file(grid.proxy(grid.user("alice"), limited=limited))
        answer = tools.run(need_program("grid-proxy-info"), "-file", path, "-identity", "-type")
        assert answer.splitlines() == [ALICE, f"RFC 3820 compliant {kind} proxy"]


@pytest.mark.timeout(400)
def test_a_java_stub_and_our_client_present_a_globus_proxy(pool, grid, globus, tmp_path, monkeypatch):
    """The example is unchanged but for its token, and Java is set up as docs/certificates.md says."""
    tools.class_path(tools.JAXWS_JARS)
    url, proxy = secure(pool, grid).up("--slots", 1).url, globus("proxy")
    monkeypatch.setenv("X509_USER_PROXY", str(proxy))
    monkeypatch.setenv("X509_CERT_DIR", str(grid.folder))
    assert Client(url=url).call("Registry", ListServices()).services

    folder = shutil.copytree(
        tools.CLIENTS / "jaxws", tmp_path / "jaxws", ignore=shutil.ignore_patterns("build")
    )
    lines = (folder / "Client.java").read_text().splitlines(keepends=True)
    (folder / "Client.java").write_text("".join(line for line in lines if "context.put" not in line))
    export = ["pkcs12", "-export", "-in", proxy, "-out", "proxy.p12", "-passout", "pass:secret"]
    tools.run(need_program("openssl"), *export, cwd=folder)
    store = ["-keystore", "ca.p12", "-storepass", "secret", "-noprompt"]
    tools.run(need_program("keytool"), "-importcert", "-file", *grid.folder.glob("*.0"), *store, cwd=folder)
    options = "keyStore=proxy.p12 keyStorePassword=secret trustStore=ca.p12 trustStorePassword=secret"
    java = " ".join([*tools.QUICK_JVM, *(f"-Djavax.net.ssl.{option}" for option in options.split())])
    environment = tools.direct_environment(GRIDCONTAINER_URL=url, JAVA_TOOL_OPTIONS=java)
    assert tools.run("./run.sh", cwd=folder, env=environment).splitlines()[-2:] == ["Completed", "42"]
    assert ALICE in (pool.home.path / "audit.log").read_text()
