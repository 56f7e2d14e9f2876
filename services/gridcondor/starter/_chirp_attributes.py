"""Chirp's commands for the job's ad and its log."""

import asyncio
import contextlib
import errno
import logging
import os
import secrets

from gridcondor.chirp.protocol import failure
from gridcondor.classad import ClassAd, is_attribute_name, parse_value, unparse
from gridcondor.common.job_attributes import is_delayed_name, refusal
from gridcondor.messages.remote import GetJobAttribute, LogJobText, SetJobAttributes
from gridcondor.starter._chirp import Endpoint, Session, command
from gridcontainer.soap import Fault, is_xml_text

MAX_DELAYED = 100  # As HTCondor's CHIRP_DELAYED_UPDATE_MAX_ATTRS.
MAX_DELAYED_CHARACTERS = 993
_DELAY_SECONDS = 2

log = logging.getLogger(__name__)


def _checked(name: str) -> str:
    if not (is_attribute_name(name) and is_xml_text(name)):
        raise failure(errno.EINVAL)
    return name


def _change(name: str, expression: str) -> ClassAd:
    try:
        return ClassAd({_checked(name): parse_value(os.fsencode(expression).decode())})
    except ValueError:
        raise failure(errno.EINVAL) from None


def _text_of(ad: ClassAd, name: str) -> bytes:
    if name not in ad:
        raise failure(errno.ENOENT)
    return unparse(ad[name]).encode(errors="replace")


@command("get_job_attr")
async def _get(session: Session, name: str) -> bytes:
    return _text_of((await session.shadow.call(GetJobAttribute(_checked(name)))).attributes, name)


@command("set_job_attr")
async def _set(session: Session, name: str, expression: str) -> int:
    change, endpoint = _change(name, expression), session.endpoint
    if name in endpoint.delayed:  # Or the older value would follow this one.
        endpoint.delayed.update(change)
    await session.shadow.call(SetJobAttributes(change))
    return 0


@command("ulog")
async def _log(session: Session, text: str) -> int:
    text = "".join(one if is_xml_text(one) else "\ufffd" for one in text)
    await session.shadow.call(LogJobText(text, secrets.token_hex(12)))
    return 0


@command("get_job_attr_delayed", "delayed")
async def _get_delayed(session: Session, name: str) -> bytes:
    delayed = session.endpoint.delayed
    return _text_of(delayed if _checked(name) in delayed else session.job, name)


@command("set_job_attr_delayed", "delayed")
async def _set_delayed(session: Session, name: str, expression: str) -> int:
    change, endpoint = _change(name, expression), session.endpoint
    if not is_delayed_name(name) or (name not in endpoint.delayed and refusal(session.job, change)):
        raise failure(errno.EACCES)
    if (
        len(expression) > MAX_DELAYED_CHARACTERS
        or len(endpoint.delayed) - (name in endpoint.delayed) >= MAX_DELAYED
    ):
        raise failure(errno.EFBIG)
    endpoint.delayed.update(change)
    endpoint.unsent.add(name)
    if not endpoint.sender or endpoint.sender.done():
        endpoint.sender = endpoint.container.spawn(_send_delayed(endpoint))
    return 0


async def _send_delayed(endpoint: Endpoint) -> None:
    while endpoint.unsent:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(endpoint.ending.wait(), _DELAY_SECONDS)
        names, endpoint.unsent = endpoint.unsent, set()
        try:
            await endpoint.shadow.call(
                SetJobAttributes(ClassAd({one: endpoint.delayed[one] for one in names}))
            )
        except Fault as fault:
            log.info("%s did not take its job's delayed attributes: %s", endpoint.shadow.handle, fault)
