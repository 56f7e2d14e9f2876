"""The one-call submit: a whole transaction of one cluster, from text or from ads."""

from collections.abc import Callable
from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.common.renumbering import ask_to_renumber
from gridcondor.common.site_universes import asking_the_pool
from gridcondor.languages import InputError
from gridcondor.languages.submit import NO_HOST, expand_submit
from gridcondor.messages.common import InvalidJob, JobStatus
from gridcondor.messages.scheduler import Submit, Submitted
from gridcondor.scheduler._admission import shared_part
from gridcondor.scheduler._transactions import Transaction, Transactions
from gridcontainer.hosting import Container, computed, sliced
from gridcontainer.security import Caller
from gridcontainer.soap import InvalidRequest


async def submit_at_once(
    transactions: Transactions, request: Submit, caller: Caller, *, embedded: bool, container: Container
) -> Submitted:
    owner = caller.name
    if (request.submit_text is None) == (not request.jobs):
        raise InvalidRequest("give either submitText or job ads")
    if receipt := transactions.receipt_for(owner, request.submission_id):
        return transactions.answer(receipt, caller, repeated=True)
    transaction = Transaction(owner, request.submission_id)
    cluster_id = (await transactions.new_cluster(transaction)).id
    warnings: list[str] = []
    if request.submit_text is None:
        ads = [ad.parsed() async for ad in sliced(request.jobs)]
        common, jobs = ads[0], [ClassAd()]
        if ads[1:]:
            common = await computed(shared_part, ads)
            jobs = [ad.difference(common) async for ad in sliced(ads)]
        spool = bool(request.files) or any("Iwd" not in ad or ad.get_bool("Spooled") for ad in ads)
    else:
        common, jobs, warnings = await computed(
            _expand,
            request.submit_text,
            owner.partition("@")[0],
            cluster_id,
            embedded,
            asking_the_pool(container),
        )
        spool = True
    if request.hold:
        for ad in (common, *jobs):
            ad["JobStatus"] = JobStatus.HELD
    series = [one async for one in sliced(Series.among(jobs))]
    await transactions.stage(transaction, cluster_id, common, series, request.files, caller, spool=spool)
    submitted = await transactions.commit_at_once(transaction, request.subscription, caller)
    return replace(submitted, warnings=(*warnings, *submitted.warnings))


def _expand(
    text: str, owner: str, cluster_id: int, embedded: bool, universes: Callable[[], set[str]]
) -> tuple[ClassAd, list[ClassAd], list[str]]:
    try:
        submission = expand_submit(
            text,
            source="submitText",
            host=NO_HOST,
            owner=owner,
            cluster_id=cluster_id,
            check_files=False,
            site_universes=universes,
        )
    except InputError as error:
        raise InvalidJob(str(error)) from None
    jobs = submission.jobs
    common = jobs[0].parent if jobs else None
    if common is not None and submission.uses_cluster_id:
        ask_to_renumber(common, cluster_id)
    return (
        common or ClassAd(),
        [job.own() for job in jobs],
        [str(one) for one in submission.warnings if embedded or not one.limitation],
    )
