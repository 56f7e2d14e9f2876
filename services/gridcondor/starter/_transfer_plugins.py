"""A worker's transfer plug-ins, and having them move a job's files."""

import asyncio
import errno
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gridcondor import transfer
from gridcondor.classad import ClassAd, ClassAdSyntaxError, parse_ads
from gridcondor.languages.submit import job_plugins, url_scheme, without_secrets
from gridcondor.policy import Policy
from gridcondor.runner import Exit, Runner, SpawnFailure
from gridcondor.starter._errands import ERRAND, run_errand
from gridcondor.transfer import Account, Move, TransferError, as_user
from gridcondor.universes import Unusable, output_of

METHODS_ATTRIBUTE = "HasFileTransferPluginMethods"
_FOLDER = ".condor_transfer"
_YEAR = 365 * 86_400

log = logging.getLogger(__name__)


class Plugin(NamedTuple):
    argv: tuple[str, ...]
    many: bool = True  # It takes a list of files, which in version 1 of the protocol it does not.


_BUILT_IN = Plugin(
    (
        sys.executable,
        "-I",
        "-B",
        "-X",
        "utf8",
        os.path.join(transfer.__path__[0], "plugin.py"),
        os.pathsep.join(filter(None, sys.path)),
    )
)


class TransferPlugins:
    def __init__(self, policy: Policy, changed: Callable[[], None], prefix: str = ERRAND) -> None:
        self._prefix = prefix  # Of its errands' names.
        self._enabled, self._changed = policy.flag("ENABLE_URL_TRANSFERS", True), changed
        self._seconds = policy.number("MAX_FILE_TRANSFER_PLUGIN_LIFETIME", 72_000, least=1, most=_YEAR)
        self._programs = policy.words("FILETRANSFER_PLUGINS") if self._enabled else []
        for program in self._programs:
            if not (os.path.isabs(program) and os.path.isfile(program) and os.access(program, os.X_OK)):
                raise policy.error("FILETRANSFER_PLUGINS", f"{program} is not the absolute path of a program")
        self._by_method = dict.fromkeys(("file", "http", "https") if self._enabled else (), _BUILT_IN)
        self._described = ClassAd()
        self._asked = asyncio.Event()
        if not self._programs:
            self._asked.set()

    @property
    def pending(self) -> bool:
        return not self._asked.is_set()

    def attributes(self) -> ClassAd:
        ad = self._described.copy()
        ad.update({METHODS_ATTRIBUTE: ",".join(self._by_method), "HasJobTransferPlugins": self._enabled})
        return ad

    async def run(self) -> None:
        """Ask the owner's plug-ins what they can do. The last to claim a method has it."""
        if self.pending:
            for program, ad in zip(
                self._programs, await asyncio.gather(*map(_query, self._programs)), strict=True
            ):
                methods = re.findall(r"[a-z][a-z0-9.-]*", ad.get_str("SupportedMethods").lower())
                self._by_method |= dict.fromkeys(
                    methods, Plugin((program,), ad.get_bool("MultipleFileSupport"))
                )
                named = ad.get_str("StartdAttrs").replace(",", " ").split()
                self._described.update({name: ad[name] for name in named if name in ad})
            self._asked.set()
            self._changed()

    async def for_job(self, job: ClassAd, scratch: str) -> Mapping[str, Plugin]:
        await self._asked.wait()
        own = job_plugins(job.get_str("TransferPlugins")) if self._enabled else {}
        return self._by_method | {
            method: Plugin((f"{scratch}/{os.path.basename(program)}",)) for method, program in own.items()
        }

    async def move(
        self,
        runner: Runner,
        account: Account,
        job: ClassAd,
        scratch: str,
        environment: Mapping[str, str],
        moves: Sequence[Move],
        *,
        upload: bool,
    ) -> tuple[int, TransferError | None]:
        """The bytes moved, and the first failure. After one, only uploads go on."""
        plugins, batches = await self.for_job(job, scratch), dict[tuple[Plugin, int], list[Move]]()
        size, problem, folder = 0, None, f"{scratch}/{_FOLDER}"
        for index, move in enumerate(moves):
            if plugin := plugins.get(url_scheme(move.url) or ""):
                batches.setdefault((plugin, 0 if plugin.many else index), []).append(move)
            else:
                problem = problem or _failure(
                    move, upload, "this worker has no plug-in for it", errno.EPROTONOSUPPORT
                )
        for (plugin, _), batch in batches.items():
            if problem and not upload:
                break
            await as_user(account, transfer.write_request, folder, batch)
            argv = (*plugin.argv, *_arguments(plugin, batch[0], folder, upload))
            exit = await run_errand(
                runner,
                account,
                argv,
                environment,
                scratch,
                seconds=self._seconds,
                output=f"{folder}/{transfer.COMPLAINTS}",
                prefix=self._prefix,
            )
            status, code = self._status(exit)
            answer = await as_user(account, transfer.read_answer, folder, batch, not status, plugin.many)
            size += answer.size
            if answer.failed is not None and not problem:
                move = batch[min(max(answer.failed, 0), len(batch) - 1)]
                # What it had said before it was killed is not why it failed.
                words = answer.words if isinstance(exit, Exit) and exit.exit_code is not None else ""
                problem = _failure(move, upload, words or status, code)
        return size, problem

    def _status(self, exit: Exit | SpawnFailure) -> tuple[str, int]:
        """In words, which are empty for success, and as HTCondor's HoldReasonSubCode."""
        if isinstance(exit, SpawnFailure):
            return f"cannot execute the plug-in {os.path.basename(exit.path)}: {exit.message}", exit.errno
        if exit.lease_expired:
            return (
                f"the plug-in outlasted MAX_FILE_TRANSFER_PLUGIN_LIFETIME, {self._seconds:g} s",
                errno.ETIME,
            )
        if exit.exit_code is None:
            return (
                f"the plug-in died of signal {exit.signal}" if exit.signal else "the plug-in was lost",
                exit.signal or 0,
            )
        return f"the plug-in exited with {exit.exit_code}" if exit.exit_code else "", exit.exit_code << 8


async def _query(program: str) -> ClassAd:
    try:
        ad = next(iter(parse_ads(await output_of(program, "-classad", stderr=False))), ClassAd())
        if not ad.get_str("SupportedMethods"):
            raise Unusable("it names no SupportedMethods")
    except (Unusable, ClassAdSyntaxError) as error:
        log.warning("the transfer plug-in %s is not used: %s", program, error)
        return ClassAd()
    return ad


def _arguments(plugin: Plugin, first: Move, folder: str, upload: bool) -> tuple[str, ...]:
    if not plugin.many:
        return (first.path, first.url) if upload else (first.url, first.path)
    files = ("-infile", f"{folder}/{transfer.REQUEST}", "-outfile", f"{folder}/{transfer.ANSWER}")
    return (*files, "-upload") if upload else files


def _failure(move: Move, upload: bool, words: str, code: int) -> TransferError:
    doing = f"upload {os.path.basename(move.path)} to" if upload else "download"
    return TransferError(
        f"cannot {doing} {without_secrets(move.url)}: {transfer.discreet(words, move.url)}", code
    )
