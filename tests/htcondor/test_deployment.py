"""docs/deployment.md and its unit, followed as written but for this machine's names and paths."""

import json
import re
import shutil
import subprocess

import pytest

from gridcontainer.home import Home
from tests.accounts.support import installation
from tests.htcondor.site import ALICE, BOB, DOMAIN, Site, as_account, free_port
from tests.pool import COMMAND, ROOT, eventually

ACCOUNT = "nobody"  # An ordinary account, and not the one that runs the daemons.
RAN = ["Submit", "Execute", "Terminated"]


class Machine:
    """A pool that knows nothing of the container yet, and the page's steps by their numbers."""

    def __init__(self, site):
        self.site, self.root, self.port = site, site.folder / "machine", free_port()
        self.home = Home(self.root / "var/lib/gridcontainer")
        self.environment = site.environment | {
            "PATH": f"{self.root}/opt/gridcontainer/bin:{site.environment['PATH']}:/usr/sbin:/sbin"
        }
        self.page = self._adapted("docs/deployment.md")
        unit = self._adapted("examples/systemd/gridcontainer.service")
        self.unit = dict(re.findall(r"^(\w+)=(.*)", unit, re.M))

    def _adapted(self, name):
        text = (ROOT / name).read_text()
        for pattern, here in {
            r"(?:(?<=-[ogu] )|(?<=\), )|(?<=User=))gridcontainer|gridcontainer(?=@)": ACCOUNT,
            r"/(?:etc|opt|var/lib)/gridcontainer": rf"{self.root}\g<0>",
            r"submit\.example\.org|0\.0\.0\.0": "127.0.0.1",
            r"example\.org": DOMAIN,
            r"\b8443\b": str(self.port),
            r"\balice\b": ALICE,
            r"\b(?:bob|phys001)\b": BOB,
        }.items():
            text = re.sub(pattern, here, text)
        return text

    def blocks(self, step):
        section = self.page.partition(f"\n## {step}. ")[2].partition("\n## ")[0]
        return re.findall(r"^```\w*\n(.*?)^```", section, re.M | re.S)

    def install(self):
        """Step 1, with the project under test in place of pip's and an account that exists."""
        (programs := self.root / "opt/gridcontainer/bin").mkdir(parents=True)
        python, path = installation(self.root)
        script = shutil.copy(COMMAND, self.root / "command")
        (programs / "gridcontainer").write_text(
            f'#!/bin/sh\nPYTHONPATH={path} exec {python} -P {script} "$@"'
        )
        (programs / "gridcontainer").chmod(0o755)
        lines = self.blocks(1)[0].replace(f"-g {ACCOUNT}", f"-g {as_account(ACCOUNT)['group']}").splitlines()
        self.shell("\n".join(line for line in lines if line.startswith("install ")))

    def shell(self, script, user=None, cwd=None, **environment):
        (function,) = re.findall(r"^gc\(\).*", self.page, re.M)
        done = subprocess.run(
            ["bash", "-ec", f"{function}\n{script}"],
            env=self.environment | environment,
            cwd=cwd or self.root,
            capture_output=True,
            text=True,
            timeout=90,
            **as_account(user),
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def as_systemd(self, key):
        return subprocess.Popen(
            ["setpriv", "--no-new-privs", *self.unit[key].split()],
            env=self.environment | dict([self.unit["Environment"].split("=")]),
            cwd="/",
            **as_account(self.unit["User"]),
        )

    def as_person(self, name, script):
        """In a home folder that has all that the person was sent."""
        home = self.root / name
        subprocess.run(["chown", "-R", name, home], check=True)
        return self.shell(script, name, home, HOME=str(home), X509_USER_PROXY=str(home / "proxy"))


@pytest.fixture
def machine():
    with Site(slots=2, event_log=False) as site:
        machine = Machine(site)
        machine.install()
        knobs, token = machine.blocks(2)
        site.config.write_text(site.config.read_text() + knobs)
        machine.shell(token)
        settings, mapfile = machine.blocks(3)
        (machine.root / "etc/gridcontainer/config.toml").write_text(settings)
        machine.shell(mapfile + machine.blocks(4)[0])
        with machine.as_systemd("ExecStart") as container:
            try:
                eventually(lambda: machine.home.address() or container.poll() is not None, 60)
                yield machine
            finally:
                container.terminate()
        assert container.returncode == 0


def test_the_page_leads_from_a_pool_to_jobs_that_run_as_their_owners(machine):
    check, as_bob = machine.blocks(6)
    (plain,) = machine.site.submit("executable = /bin/true\nhold = true\nqueue")
    said = machine.shell(check)
    assert f"slot2@node.{DOMAIN}" in said
    assert plain in said

    shutil.copytree(machine.home.path / "certificates", machine.root / BOB / ".globus/certificates")
    token = re.search(r"gct_\S+", said)[0]
    assert machine.as_person(BOB, as_bob.replace("gct_...", token)).endswith(f"\n{BOB}\n")

    shutil.move(machine.home.path / ALICE, machine.root / ALICE / ".globus")
    as_alice = "gridcontainer cert proxy\n" + as_bob.replace("GRIDCONTAINER_TOKEN=gct_...", "")
    assert machine.as_person(ALICE, as_alice).endswith(f"\n{ALICE}\n")

    # With no event log, the events would begin with a Gap.
    events = machine.shell("gc watch --after 0 --limit 8 --json").splitlines()
    assert [json.loads(line)["type"] for line in events] == ["Submit", "Held", *RAN, *RAN]

    settings = machine.root / "etc/gridcontainer/config.toml"
    settings.write_text(settings.read_text().replace("[access]", f'[access]\ndeny = ["{ALICE}@{DOMAIN}"]'))
    with machine.as_systemd("ExecReload") as reload:
        assert reload.wait() == 0
    with pytest.raises(AssertionError, match=r"refused by access\.deny"):
        machine.as_person(ALICE, as_alice)
