"""Runs the manual's blocks as they are written. A page that needs no test of its own shares one container."""

import contextlib
import functools
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import gridcontainer
from gridcondor.machine import HOST
from gridcontainer.home import Home
from gridcontainer.security import account_name
from tests.accounts.support import installation
from tests.docs.pages import manual
from tests.docs.reader import Reading, Terminal
from tests.htcondor.front import Front
from tests.htcondor.site import SERVICE, free_port, public_folder
from tests.outside import missing, need_module, need_program
from tests.pki import Grid
from tests.pool import COMMAND, ROOT, Pool, eventually

pytestmark = pytest.mark.slow

CLAIMED = set()
COUNTER = f"{ROOT}/examples/counter/counter.py:Counter"
SHARED_ACCOUNT = f'[accounts]\nshared = "{account_name()}"\n'


def reads(*names):
    """The test gets these pages as `pages`, and fails unless it has run all their blocks."""
    CLAIMED.update(names)

    def decorate(test):
        @functools.wraps(test)
        def checked(**fixtures):
            fixtures["pages"].extend(map(Reading, names))
            test(**fixtures)
            assert [block.place for page in fixtures["pages"] for block in page.left] == []

        return checked

    return decorate


@pytest.fixture
def pages():
    return []


@pytest.fixture
def terminal(tmp_path_factory):
    """Opens one: at a pool's machine, or at a new machine where nothing is up."""
    need_program("jq"), need_program("curl")
    with contextlib.ExitStack() as stack:

        def make(pool=None, **options):
            if pool is None:
                stack.callback((pool := Pool(tmp_path_factory.mktemp("machine"))).close)
            made = Terminal(pool, tmp_path_factory.mktemp("reader"), **options)
            stack.callback(made.close)
            return made

        yield make


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    """Up, with the tutorial's counter."""
    pool = Pool(tmp_path_factory.mktemp("usual"))
    pool.configure("[network]\nsilence = 20\n")
    (policy := pool.home.path / "policy.conf").write_text("CLAIM_WORKLIFE = 600")
    yield pool.up("--slots", 8, "--policy", policy, "--service", COUNTER)
    pool.close()


def secret_in(printed):
    return "SECRET=" + re.search(r"\S{100,}", printed)[0]


@reads("command", "README", "backup", "fair-share", "master")
def test_a_pool_is_started_used_backed_up_and_changed(pages, terminal):
    command, readme, backup, fair_share, master = pages
    at = terminal()
    command.run_all(at)
    assert at.type("gridcontainer q --attributes Site").count("north") == 3
    at.pool.cli("rm", 3)
    (at.folder / ".venv").symlink_to(sys.prefix)
    assert "#login=" in readme.run_all(at)
    backup.run_all(at)
    assert "3000" in fair_share.run_all(at).replace(",", "")
    at.pool.configure(f"startd.cpus = 17\ncontainer.port = {free_port()}")
    master.run_all(at)


@reads("direct-access")
def test_direct_access(pages, terminal):
    assert "3 succeeded" in pages[0].run_all(terminal())


@reads("authoring")
def test_the_tutorial(pages, terminal):
    (page,), at = pages, terminal()
    counter, log = at.folder / "examples/counter/counter.py", at.folder / "up.log"
    first = counter.read_text()
    assert page.take() == first
    at.type(f"{page.take().strip()} &>{log} &")
    eventually(at.pool.home.address)
    page.run(at, after="open('handle', 'w').write(counter.handle)")
    handle = (at.folder / "handle").read_text()

    def described():
        return build_opener(ProxyHandler({})).open(f"{at.pool.url}/services/Counter?wsdl").read()

    counter.write_text(second := f"{first}\n{page.take()}")
    eventually(lambda: "name 'requires' is not defined; the old code is still serving" in log.read_text())
    counter.write_text(second.replace("Topic\n", "Topic, requires\n", 1))
    eventually(lambda: b"doubled" in described())
    assert gridcontainer.connect(handle, home=at.pool.home.path).doubled() == 0

    (at.folder / "examples/counter/test_shown.py").write_text(page.take())
    assert " passed" in page.run(at)

    counter.write_text(page.take())
    eventually(lambda: b'"label"' in described())
    assert gridcontainer.connect(handle, home=at.pool.home.path).service_data("label") == "0"


@reads("owner-policy", "managed-services", "remote-io")
def test_pages_with_a_host_a_port_or_a_job(pages, terminal, usual):
    owner, services, remote = pages
    at = terminal(usual)
    owner.here = {"node7.example.org": HOST}
    owner.run_all(at)

    need_module("htchirp")
    (at.folder / "job.py").write_text(remote.take())
    (at.folder / "parameters.json").write_text("{}")
    (at.folder / "job.sub").write_text(
        f"shell = {sys.executable} job.py\nwant_io_proxy = true\nlog = log\nqueue"
    )
    at.type("gridcontainer run job.sub; grep 'step 1 done' progress.txt; grep 'half way' log")

    assert services.quoted("rsl") == (ROOT / "examples/service/web.rsl").read_text()
    services.here = {"8000": free_port()}
    services.run(at)
    question = "{'user': 'a@vo.example.org', 'own_services': %d}"
    services.run(at, after=f"assert decide({question % 0}) is True and decide({question % 1}) is not True")


@reads("operations")
def test_operations(pages, terminal, usual):
    (page,), at = pages, terminal(usual)
    page.run(at)
    settings = usual.home.path / "config.toml"
    settings.write_text(settings.read_text().replace("silence = 20", "silence = 30"))
    page.here = {"/srv/grid": usual.home.path}
    page.run(at)
    token = re.search(r"gct_\S+", page.run(at))[0]
    assert "gridcontainer_jobs" in at.type(f"curl -fsS -u :{token} {usual.url}/metrics")


@reads("universes", "job-managers", "glide-ins")
def test_a_site_with_a_universe_of_its_own_and_slurm(pages, terminal, slurm, pool):
    universes, managers, glide_ins = pages
    pool.write("site/wasm_universe.py", universes.take())
    ((group, entries),) = tomllib.loads(universes.quoted("toml", -1))["project"]["entry-points"].items()
    pool.write("site/wasm-1.dist-info/METADATA", "Name: wasm\nVersion: 1\n")
    pool.write("site/wasm-1.dist-info/entry_points.txt", f"[{group}]\nwasm = {entries['wasm']}")
    pool.write("site/wasmtime", '#!/bin/sh\necho wasmtime "$@"', executable=True)  # A stand-in.
    site = pool.folder / "site"
    pool.environment |= slurm.environment | {"PYTHONPATH": str(site), "PATH": f"{site}:{os.environ['PATH']}"}
    at = terminal(pool.up("--slots", 1))
    pool.write("wasm.sub", "universe = wasm\nexecutable = wasm.sub\noutput = out\nqueue")
    pool.cli("run", "wasm.sub")
    assert (pool.folder / "out").read_text().startswith("wasmtime run --dir=. ")

    pool.write(
        "long.sub", "universe = grid\ngrid_resource = batch slurm\ngrid_shell = true\nshell = sleep 60\nqueue"
    )
    pool.cli("submit", "long.sub")
    pool.cli("watch", "2.0", "--after", 0, "--limit", 3)
    at.type("job=2.0")
    managers.run(at)
    pool.cli("rm", "2.0")

    pool.cli("drain")  # So that only a glide-in can run the page's jobs.
    glide_ins.here = {"batch_queue=short": "batch_queue=main"}
    glide_ins.run_all(at)
    eventually(lambda: not slurm.jobs())


@reads("certificates", "security", "signatures")
def test_a_user_with_a_certificate(pages, terminal):
    certificates, security, signatures = pages
    need_module("xmlsec"), need_program("openssl"), need_program("keytool")
    server, alice = terminal(), terminal()
    certificates.here = {
        **dict.fromkeys(("pool.example.org", "0.0.0.0"), "127.0.0.1"),
        "8443": free_port(),
        "/etc/grid-mapfile": server.folder / "grid-mapfile",
    }
    certificates.run(server)
    server.pool.configure(certificates.quoted("toml") + SHARED_ACCOUNT)
    server.pool.up()
    shutil.move(server.folder / "alice", alice.folder / ".globus")
    alice.type("export X509_USER_PROXY=$HOME/proxy")
    certificates.run_all(alice)
    security.run_all(alice)

    alice.type("cp .globus/user*.pem examples/clients/zeep/signing.py .")
    alice.type(f"openssl x509 -in {server.pool.home.path}/host.pem -out hostcert.pem")
    given = f"""
import os, zeep
wsdl = os.environ["GRIDCONTAINER_URL"] + "/services/PullPointFactory?wsdl"
token = {server.pool.user("bob@example.org")!r}
transport = zeep.Transport()
transport.session.trust_env, transport.session.verify = False, ".globus/certificates"
"""
    while signatures.left:
        signatures.run(alice, given, "assert client.service.CreatePullPoint().Address")


@reads("joining", "flocking")
def test_machines_join_and_flock(pages, terminal):
    joining, flocking = pages
    manager, login, guest = (terminal() for _ in range(3))
    joining.here = {
        **dict.fromkeys(("cm.example.org", "0.0.0.0"), "127.0.0.1"),
        "login.example.org": "127.0.0.2",
        "node7.example.org": "127.0.0.3",
        "9618": free_port(),
        "--shared-account": "--shared-account --host 127.0.0.1",  # Its default is every address.
    }
    login.type(secret_in(joining.run(manager)))
    joining.run(login)
    assert "totalIdleJobs" in joining.run(manager)

    flocking.here = dict.fromkeys(("laptop.a.org", "cm.a.org"), "127.0.0.4")
    guest.pool.up()
    for _ in "direct", "gateway":
        guest.type(secret_in(flocking.run(manager)))
        flocking.run(guest)
    assert [one["roles"] for one in manager.pool.json("members") if one["name"] == "127.0.0.4"] == [
        ["gateway"]
    ]


@reads("virtual-organisations")
def test_a_virtual_organisation(pages, terminal, slurm, tmp_path):
    (page,), grid, node = pages, Grid(tmp_path), terminal()
    mapped = '"/O=Test/OU=Users/CN={0}" {0}@example.org\n'.format
    node.pool.configure(
        f"container.port = {(port := free_port())}\n{grid.settings()}{SHARED_ACCOUNT}"
        '[access]\nwrite = ["*"]\n'
        f'[logins]\nmapfile = "{node.pool.write("mapfile", mapped("vo-a"))}"\n'
        + (ROOT / "examples/vo/node.toml").read_text()
    )
    node.type(f"export SLURM_CONF={slurm.environment['SLURM_CONF']}")
    page.run(node)

    administrator, member = (
        terminal(X509_USER_PROXY=str(grid.file(grid.proxy(grid.user(name)))), X509_CERT_DIR=str(grid.folder))
        for name in ("vo-a", "alice")
    )
    folder, state = administrator.folder / "examples/vo", Home(tmp_path / "state")
    grid.host().write(folder / "host.pem")
    (folder / "members").write_text(mapped("alice"))
    programs = f"{Path(COMMAND).parent}:/usr/bin"
    variables = f"LISTEN=127.0.0.1 STATE={state.path} CERTIFICATES={grid.folder} PATH={programs}"
    page.here = {
        "node.example.org": "127.0.0.1",
        "PORT=": f"{variables} PORT=",
        ":8443": f":{port}",
        "9001": free_port(),
    }
    administrator.type("cd examples/vo")
    page.run(administrator)
    eventually(state.address)
    page.run(member)
    assert (member.folder / "job.out").read_text().startswith("Slurm job ")
    page.run(administrator)
    eventually(lambda: not state.address())


@reads("htcondor", "htcondor-services")
def test_in_front_of_htcondor(pages, terminal, htcondor_site):
    token = htcondor_site.token_for(SERVICE, "READ", "WRITE", "ADMINISTRATOR")
    with contextlib.closing(Front(htcondor_site, token=str(token))) as front:
        at = terminal(front)
        assert "slot1@" in pages[0].run_all(at)
        assert "500" in pages[1].run_all(at)


@reads("accounts")
def test_a_multi_user_container(pages, terminal, tmp_path):
    """In a mount namespace, so that the new account is gone with it."""
    if os.geteuid():
        missing("only root can start a multi-user container")
    (page,), root = pages, public_folder()
    root.chmod(0o755)
    pool = Pool(root)
    try:
        python, path = installation(root)
        script = shutil.copy(COMMAND, root / "command")
        at = terminal(pool, launcher=[need_program("unshare"), "--mount"], PYTHONPATH=path, TMPDIR="/tmp")
        at.type(f"""
            mount -t tmpfs none {tmp_path}
            mkdir {tmp_path}/upper {tmp_path}/work
            mount -t overlay -o lowerdir=/etc,upperdir={tmp_path}/upper,workdir={tmp_path}/work none /etc
            PATH=$PATH:/usr/sbin
            gridcontainer() {{ {python} -P {script} "$@"; }}
        """)
        page.here = {"/var/lib/gridcontainer": pool.home.path}
        assert "gct_" in page.run_all(at)
    finally:
        pool.close()
        shutil.rmtree(root)


@pytest.mark.parametrize("name", [name for name in manual() if name not in CLAIMED and Reading(name).left])
def test_a_page_on_the_usual_container(name, terminal, usual):
    Reading(name).run_all(terminal(usual))
