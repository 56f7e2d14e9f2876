"""Which job manager a request goes to, in containers of several shapes."""

import pytest

from gridcondor.messages import gram
from gridcondor.messages.common import CONDOR
from tests.gram.support import Desk
from tests.outside import need_program

pytestmark = pytest.mark.slow


def preferred(pool):
    listed = (
        one.decode(gram.JobManagerInfo)
        for one in pool.client.service_data(gram.FACTORY, CONDOR["jobManager"])
    )
    return [one.name for one in listed if one.preferred]


def test_slurm_gets_its_own_script_and_under_its_engine_everything(pool, slurm):
    need_program("mpirun")
    pool.environment.update(slurm.environment)
    desk = Desk(pool.up("--engine", "slurm"))
    desk.write("data", "staged\n")
    desk.write(
        "job.sh", "#!/bin/sh\n#SBATCH --cpus-per-task=3\necho $SLURM_CPUS_PER_TASK | cat data - > out\n"
    )
    native = desk.create("&(executable=job.sh)(scheduler=slurm)(stagein=data)(stageout=out)")
    plain = desk.create(
        "&(executable=/bin/sh)(arguments=-c 'echo $SLURM_CLUSTER_NAME')(count=2)(stdout=name)"
        "(environment=(TEXT '$$(kept)'))"
    )
    mpi = desk.create(
        "&(executable=/usr/bin/printenv)(arguments=SLURM_JOB_NUM_NODES)(jobtype=mpi)(count=2)(stdout=ranks)"
        "(memory=300)(parameters=--oversubscribe)"
    )
    assert (mpi.done().exit_code, desk.read("ranks")) == (0, "1\n1\n")
    assert (native.done().exit_code, desk.read("out")) == (0, "staged\n3\n")
    assert (plain.done().exit_code, desk.read("name"), preferred(pool)) == (0, "test\ntest\n", ["slurm"])


def test_a_submit_file_runs_where_there_is_only_fork(pool):
    pool.configure('[container]\nservices = ["Scheduler", "ManagedJobFactory"]')
    desk = Desk(pool.up())
    desk.write("x.sub", "executable = /bin/echo\narguments = $(Process)\noutput = out.$(Process)\nqueue 2")
    job = desk.create("&(executable=x.sub)(jobtype=condor)")
    assert (job.done().exit_code, desk.read("out.1"), preferred(pool)) == (0, "1\n", ["fork"])
