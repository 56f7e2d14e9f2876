"""The site's transforms and submit requirements rule jobs that come through the container."""

import pytest

from gridcondor.classad import ClassAd
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, InvalidJob
from tests.contract.support import User
from tests.htcondor.site import ALICE
from tests.htcondor.support import HELD, stories

REFUSAL = "Ask <ops@pool.test> for 'more': 4 CPUs & up need a grant (100%)."
POLICY = f"""
JOB_TRANSFORM_NAMES = Charge
JOB_TRANSFORM_Charge @=end
    EVALSET ChargedTo strcat("account-", Owner)
@end
SUBMIT_REQUIREMENT_NAMES = Narrow, Brief
SUBMIT_REQUIREMENT_Narrow = RequestCpus < 4
SUBMIT_REQUIREMENT_Narrow_REASON = "{REFUSAL}"
SUBMIT_REQUIREMENT_Brief = Hours =!= 100
SUBMIT_REQUIREMENT_Brief_REASON = "Long jobs wait longer."
SUBMIT_REQUIREMENT_Brief_IS_WARNING = true
"""


def test_transforms_apply_and_a_refusal_arrives_word_for_word_and_queues_nothing(alone):
    pool = alone(POLICY).pool.up()
    with User(pool, ALICE) as alice:
        alice.write("wide.sub", HELD + "request_cpus = $(cpus)\nqueue cpus in 1 4")
        assert REFUSAL in alice.cli("submit", "wide.sub", expect=2).stderr

        # The schedd takes one cluster at a time, and the first is within the rule.
        transaction = alice.call(messages.BeginTransaction(submission_id="again")).transaction_id
        for cpus in 1, 4:
            cluster = alice.call(messages.NewCluster(transaction)).cluster_id
            job = Ad(text=ClassAd({"Cmd": "/bin/true", "Iwd": "/", "RequestCpus": cpus}))
            alice.call(messages.AddJobs(transaction, cluster, jobs=(job,)))
        with pytest.raises(InvalidJob) as refused:
            alice.call(messages.CommitTransaction(transaction))
        assert REFUSAL in str(refused.value)
        assert alice.queue() == []

        (job_id,) = alice.call(messages.Submit(HELD + "+Hours = 100\nqueue", submission_id="again")).job_ids
        assert alice.job(job_id)["ChargedTo"] == f"account-{ALICE}"
        alice.held(job_id)
        assert stories(alice) == {job_id: ["Submit", "Held"]}
        assert len(pool.site.queue("JobStatus != 3")) == 1
        assert pool.site.history("NumJobStarts > 0") == []
