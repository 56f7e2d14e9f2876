import shutil

from tests.accounts.support import ALICE
from tests.keeping.support import TRUE, ads
from tests.pool import eventually


def owners(home):
    paths = [home.path, home.store, home.config, home.path / "spool", home.path / "token"]
    return [(path.stat().st_uid, path.stat().st_gid, path.stat().st_mode) for path in paths]


def test_root_backs_up_and_restores_a_multi_user_home(new_site):
    site = new_site
    site.home.config.write_text(site.home.config.read_text() + "\n[log]\nfile_mib = 0.01\n")
    site.home.log.write_text("old\n" * 5000)
    alice = site.up().person("alice", ALICE)
    assert (site.home.path / "container.log.1").read_text() == "old\n" * 5000, "rotated, though it is root's"
    alice.write("a.sub", TRUE + "queue")
    alice.cli("submit", "a.sub", "--hold")
    site.cli("backup", "b.zip")
    site.cli("down")
    before = owners(site.home)
    site.cli("backup", "stopped.zip")
    replaced = site.home.path / site.json("restore", "stopped.zip")["replaced"]
    site.up().cli("down")
    assert replaced.stat().st_mode & 0o077 == 0, "it is not shared with the container's account"

    shutil.rmtree(site.home.path)
    site.cli("restore", "b.zip")
    assert owners(site.home) == before
    site.up()
    alice.cli("release", "1")
    eventually(lambda: "1.0" in ads(site, history=True))

    site.cli("down")
    site.home.store.write_bytes(b"ruined" * 1000)
    assert f"gridcontainer restore {site.folder}/b.zip" in site.cli("up", "--detach", expect=1).stderr
