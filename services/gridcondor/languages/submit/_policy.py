"""Holds, retries, deferral, accounting and credentials."""

import re

from gridcondor.classad import Expr

from ._cron import CRON_FIELDS, cron_values
from ._draft import Draft, Setting, Step

_IDLE, _HELD = 1, 5
_SUBMITTED_ON_HOLD = 15
DEFAULT_LEASE = 2400
SHORTEST_LEASE = 20
AT_MOST_ONCE = "AtMostOnce"
_CONCURRENCY_LIMIT = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?(:[0-9.]+)?", re.ASCII)
_OAUTH_HANDLE = re.compile(r"(\w+?)_oauth_(?:permissions|resource|options)(?:_(\w+))?")
DEFERRAL_ATTRIBUTES = ("DeferralTime", *CRON_FIELDS)
_AMOUNTS = {
    "AllowedJobDuration": "it sets no limit",
    "AllowedExecuteDuration": "it sets no limit",
    "JobLeaseDuration": "the pool chooses the lease",
    "JobMaxRetries": "it counts no retries",
}


def set_status(job: Draft) -> None:
    held = job.flag("hold")
    job.set("JobStatus", _HELD if held else _IDLE)
    if held:
        job.set("HoldReason", "submitted on hold at user's request")
        job.set("HoldReasonCode", _SUBMITTED_ON_HOLD)


def _set_exit_policy(job: Draft) -> None:
    remove = job.setting("on_exit_remove", "onexitremove")
    until = job.setting("retry_until")
    has_success_code = job.has("JobSuccessExitCode")
    if not (until or has_success_code or job.has("JobMaxRetries")):
        if remove:
            job.set("OnExitRemove", remove.expression(), remove)
        return
    job.set("JobMaxRetries", 2)
    job.set("OnExitHold", False)
    endings = ["NumJobCompletions > JobMaxRetries"]
    endings.append("ExitCode =?= " + ("JobSuccessExitCode" if has_success_code else "0"))
    if until:
        is_exit_code = re.fullmatch(r"-?\d+", until.text)
        endings.append(f"ExitCode =?= {until.integer()}" if is_exit_code else _alternative(until))
    if remove:
        endings.append(_alternative(remove))
    job.set("OnExitRemove", job.compose(" || ".join(endings)), until or remove)


def _alternative(setting: Setting) -> str:
    setting.expression()
    is_conditional = "?" in setting.text.replace("=?=", "")
    return f"({setting.text})" if is_conditional else setting.text


def _set_lease(job: Draft) -> None:
    if setting := job.setting("job_lease_duration", "jobleaseduration"):
        seconds = setting.expression()
        if isinstance(seconds, int | float) and 0 < seconds < SHORTEST_LEASE:
            job.warn(setting, f"a lease lasts at least {SHORTEST_LEASE} seconds, so that is used")
            seconds = SHORTEST_LEASE
        job.set("JobLeaseDuration", seconds, setting)


def _check_amounts(job: Draft) -> None:
    for attribute, otherwise in _AMOUNTS.items():
        if setting := job.origin(attribute):
            value = job.get(attribute)
            if isinstance(value, str) or setting.text.startswith("-"):
                job.warn(setting, f"{setting.label} is not a number from 0 up, so {otherwise}")
    if (setting := job.setting("deferral_time", "deferraltime")) and any(map(job.has, CRON_FIELDS)):
        job.warn(setting, f"{setting.label} has no effect: the cron_* commands set the job's time")


def _check_cron(job: Draft) -> None:
    for attribute in CRON_FIELDS:
        if (setting := job.origin(attribute)) and (text := job.string(attribute)):
            try:
                cron_values(attribute, text)
            except ValueError as error:
                raise setting.error(str(error)) from None


def _set_deferral(job: Draft) -> None:
    if setting := job.setting("deferral_time", "deferraltime"):
        _set_seconds(job, "DeferralTime", setting)
    if not any(job.has(attribute) for attribute in DEFERRAL_ATTRIBUTES):
        return
    for attribute, default, commands in (
        ("DeferralWindow", 0, ("cron_window", "deferral_window", "cronwindow", "deferralwindow")),
        (
            "DeferralPrepTime",
            300,
            ("cron_prep_time", "deferral_prep_time", "cronpreptime", "deferralpreptime"),
        ),
    ):
        if setting := job.setting(*commands):
            _set_seconds(job, attribute, setting)
        job.set(attribute, default)
    job.set("ScheddInterval", 300)


def _set_seconds(job: Draft, attribute: str, setting: Setting) -> None:
    value = setting.expression()
    if setting.text.startswith("-") or not isinstance(value, int | Expr):
        raise setting.is_not("a whole number of seconds, or an expression")
    job.set(attribute, value, setting)


def _set_concurrency_limits(job: Draft) -> None:
    listed, computed = job.setting("concurrency_limits"), job.setting("concurrency_limits_expr")
    if listed and computed:
        raise computed.error("it cannot be used together with concurrency_limits")
    if computed:
        job.set("ConcurrencyLimits", computed.expression(), computed)
    elif listed:
        limits = sorted(listed.text.lower().replace(",", " ").split())
        if not all(map(_CONCURRENCY_LIMIT.fullmatch, limits)):
            raise listed.is_not("a list of NAME or NAME:AMOUNT")
        job.set("ConcurrencyLimits", ",".join(limits), listed)


def _set_accounting(job: Draft) -> None:
    group = job.setting("accounting_group", "accountinggroup")
    user = job.setting("accounting_group_user", "acctgroupuser")
    for setting in (group, user):
        if setting and len(setting.text.split()) > 1:
            raise setting.is_not("a name without spaces")
    if (nice := job.setting("nice_user", "niceuser")) and nice.boolean():
        job.set("MaxJobRetirementTime", 0)
        group = group or Setting(nice.name, "nice-user", nice.place)
    if group or user:
        user_name = user.text if user else job.owner
        job.set("AcctGroupUser", user_name, user)
        job.set("AccountingGroup", f"{group.text}.{user_name}" if group else user_name, group)
    if group:
        job.set("AcctGroup", group.text)


def is_oauth_handle(key: str) -> bool:
    return _OAUTH_HANDLE.fullmatch(key) is not None


def _set_credentials(job: Draft) -> None:
    """Only the wish is recorded: nothing here can carry a credential to a job."""
    for command, attribute in (("use_x509userproxy", "UseX509UserProxy"), ("use_scitokens", "UseScitokens")):
        setting = job.setting(command, command.removesuffix("s"))
        if setting and setting.text.lower() != "auto" and setting.boolean():
            job.set(attribute, True, setting)
    setting = job.setting("use_oauth_services", "useoauthservices")
    if not setting:
        return
    handles: dict[str, set[str]] = {}
    for key in job.command_keys():
        if (found := _OAUTH_HANDLE.fullmatch(key)) and job.setting(key):
            handles.setdefault(found[1], set()).add("*" + found[2] if found[2] else "")
    services = setting.text.replace(",", " ").split()
    needed = {service + handle for service in services for handle in handles.get(service.lower(), {""})}
    job.set("OAuthServicesNeeded", ",".join(sorted(needed)), setting)


def _set_checkpoint_transfer(job: Draft) -> None:
    if job.has("SuccessCheckpointExitCode"):
        job.set("WantFTOnCheckpoint", True)


STEPS: tuple[Step, ...] = (
    _set_exit_policy,
    _set_lease,
    _check_amounts,
    _check_cron,
    _set_deferral,
    _set_concurrency_limits,
    _set_accounting,
    _set_credentials,
    _set_checkpoint_transfer,
)
