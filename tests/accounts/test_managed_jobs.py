import pytest

from gridcondor.messages import gram
from gridcondor.messages.common import InvalidJob
from tests.accounts.support import ALICE
from tests.gram.support import Job


def create(person, text):
    created = person.call(gram.CreateManagedJob(text, folder=str(person.folder)), gram.FACTORY)
    return Job(person.pool.client, created)


def test_staging_streams_and_clean_up_are_done_as_the_owner(alice, bob):
    secret = alice.write("secret", "hers\n")
    job = create(
        alice,
        "&(executable=/bin/sh)(arguments=-c 'id -u; cp secret out')(stagein=secret)(stageout=out)(stdout=id)",
    )
    job.done()
    assert (job.read().chunk.data, (alice.folder / "out").stat().st_uid) == (b"%d\n" % ALICE, ALICE)
    alice.call(gram.StartStreaming(f"file://{alice.folder}/copy"), job.parts[0].stdout)

    true = "&(executable=/bin/true)"
    with pytest.raises(InvalidJob, match="there is no"):
        create(bob, f"{true}(stagein={secret})")
    for relation in (
        f"file_stage_in=({secret} x)",
        f"file_clean_up={secret}",
        f"file_stage_out=(/etc/passwd {secret})",
    ):
        assert "Permission denied" in create(bob, f"{true}({relation})").failed()
    assert (secret.read_text(), (alice.folder / "copy").stat().st_uid) == ("hers\n", ALICE)
