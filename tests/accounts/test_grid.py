"""Grid jobs in a container with many users."""

import pwd

from tests.accounts.support import ALICE, SETTINGS
from tests.pool import eventually


def test_fork_and_slurm_run_jobs_and_native_scripts_as_their_owners(new_site, slurm):
    nobody = pwd.getpwnam("nobody")  # Slurm takes jobs only from an account with a name.
    carols = f'users."carol@example.org" = "{nobody.pw_uid}:{nobody.pw_gid}"'
    new_site.configure(f"{SETTINGS}{carols}\n[grid.managers]\nfork = true\nslurm = true")
    new_site.environment |= slurm.environment
    new_site.up("--slots", 1)
    alice, carol = new_site.person("alice", ALICE), new_site.person("carol", nobody.pw_uid)
    body, grid = 'echo "$(id -u) $CONTAINER_SECRET"', "universe = grid\ngrid_resource ="
    forked = alice.script(body, f"{grid} fork\nshould_transfer_files = yes")
    native = carol.script(body, f"{grid} batch slurm\nnative_script = true")
    for person, job_id in ((alice, forked), (carol, native)):
        person.finish(job_id)
        assert (person.read("out"), (person.folder / "out").stat().st_uid) == (f"{person.uid} \n", person.uid)
    stolen = carol.submit(f"{grid} batch slurm\nnative_script = true\nexecutable = {alice.folder}/job.sh")
    assert "Permission denied" in carol.held(stolen)["HoldReason"]
    eventually(lambda: not list(new_site.scratch.glob("grid-*/*/")))
