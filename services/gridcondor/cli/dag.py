"""The verb `dag`."""

import json
from dataclasses import asdict

import click

from gridcondor.cli import _completing
from gridcondor.cli._dag_watch import NodeTally, all_nodes
from gridcondor.cli._progress import summary
from gridcondor.client.jobs import checked_job_id
from gridcondor.client.pool import Pool
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.messages.workflows import NodeStatus, QueryNodes
from gridcontainer.cli import Failure, json_option, printable, table, with_client
from gridcontainer.client import Client
from gridcontainer.messages import ogsi

_ORDER = ("Done", "Futile", "NotReady", "Ready", "Pre", "Submitted", "Post", "Failed")


@click.command()
@click.argument("job_id", metavar="ID", type=checked_job_id, shell_complete=_completing.job_ids)
@json_option
@with_client
def dag(client: Client, job_id: str, as_json: bool) -> None:
    """Show the nodes of a DAG, while it runs or afterwards. ID is the DAG's own job."""
    pool = Pool(client)
    job = pool.find([job_id], (HOSTED_BY, "DAGManJobId"))[0][0]
    if not (dagman := job.get_str(HOSTED_BY)):
        above = job.get_int("DAGManJobId")
        raise Failure(f"job {job_id} is not a DAG" + (f", but a node of job {above}" if above else ""))
    try:
        latest = {node.name: node for node in all_nodes(pool, dagman)}
        status = pool.call(QueryNodes(-1), dagman).status
    except ogsi.NoReferencesAvailable:
        raise Failure(f"the DAGMan of job {job_id} is gone; its log is the DAG's .dagman.out file") from None
    nodes = sorted(latest.values(), key=lambda node: (_ORDER.index(node.state), node.cluster_id or 0))
    if as_json:
        click.echo(
            json.dumps({**asdict(status), "state": status.state.value, "nodes": list(map(asdict, nodes))})
        )
        return
    click.echo(table(["NODE", "STATE", "RETRY", "JOB", "DETAIL"], list(map(_row, nodes))))
    state = status.state.value.lower() + (f" ({status.reason})" if status.reason else "")
    click.echo(printable(f"\n{status.dag_file}: {state}. {summary(NodeTally(status))}"))


def _row(node: NodeStatus) -> list[str]:
    return [node.name, node.state, str(node.retry), str(node.cluster_id or ""), node.detail or ""]
