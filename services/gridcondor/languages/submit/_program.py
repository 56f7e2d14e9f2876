"""What a job runs, and with which arguments."""

import difflib
import posixpath

from .._errors import InputError
from ..host import HostError
from ._arguments import grouping_advice, join_new, read_new, read_old
from ._draft import Draft, Setting
from ._file_lists import join_path, url_scheme
from ._files import check_exists, checks_files
from ._universes import JAVA, UNIVERSE_NAME, has_no_program, in_container


def set_executable(job: Draft) -> None:
    if shell := job.setting("shell"):
        if job.has(UNIVERSE_NAME) or job.get("JobUniverse") == JAVA:
            raise shell.error("this universe runs an `executable`, not a shell command")
        job.set("Cmd", "/bin/sh", shell)
        job.set("TransferExecutable", False)
        return
    setting = job.setting("executable", "cmd")
    transfer = job.setting("transfer_executable", "transferexecutable")
    if not setting and not job.has("Cmd") and not in_container(job):
        raise _no_executable(job)
    if (transfer and not transfer.boolean()) or has_no_program(job) or not (setting or job.has("Cmd")):
        job.set("TransferExecutable", False, transfer)
    if not setting or job.get("TransferExecutable") is False:
        job.set("Cmd", setting.text if setting else "", setting)
        return
    # Unlike every other file, the executable is relative to the submit folder and not to initialdir.
    path = join_path(job.host.cwd, setting.text)
    if checks_files(job):
        _check_program(job, setting, path)
    job.set("Cmd", path, setting)


def _no_executable(job: Draft) -> InputError:
    cause = "the job has no `executable` (or `shell`) to run"
    definitions = job.macros.definitions
    for key in difflib.get_close_matches("executable", definitions, 1, 0.75):
        found = definitions[key]
        hint = "this one is empty" if key == "executable" else f"is {found.name} a misspelling?"
        return found.place.error(f"{cause}; {hint}")
    return job.place.error(cause)


def _check_program(job: Draft, setting: Setting, path: str) -> None:
    hint = ""
    if " " in setting.text:
        hint = "; its arguments belong in `arguments`"
    elif url_scheme(setting.text):
        hint = "; it cannot be a URL: list that in transfer_input_files, and run the file from a script"
    elif in_container(job):
        hint = "; if it is inside the image, add transfer_executable = false"
    elif "/" not in setting.text and (installed := _on_search_path(job, setting.text)):
        hint = f"; PATH is not searched, so write {installed} if that is meant"
    if not check_exists(job, setting, path, folder=False, hint=hint):
        return
    try:
        first_line = job.host.read_start(path, 256).partition(b"\n")[0]
    except HostError as error:
        job.warn(setting, f"{path} cannot be read, and so cannot be transferred: {error}")
        return
    if first_line.startswith(b"#!") and first_line.endswith(b"\r") and not job.has(UNIVERSE_NAME):
        raise setting.error(f"{path} is a script with Windows (CRLF) line endings; convert it with dos2unix")


def _on_search_path(job: Draft, name: str) -> str | None:
    folders = job.host.environment().get("PATH", "").split(":")
    paths = (posixpath.join(folder, name) for folder in folders if folder)
    return next((path for path in paths if job.host.inspect(path)), None)


def set_arguments(job: Draft) -> None:
    if shell := job.setting("shell"):
        job.set("Arguments", join_new(["-c", shell.text]), shell)
    elif setting := job.setting("arguments", "args", "arguments2"):
        _set_list(job, setting, "Args", "Arguments")
    elif not job.has("Args"):
        if job.get("JobUniverse") == JAVA and not job.string("Cmd").endswith((".jar", ".class")):
            raise job.place.error(
                "in the java universe, `arguments` must start with the name of the main class"
            )
        job.set("Arguments", "")


def set_java_arguments(job: Draft) -> None:
    if setting := job.setting("java_vm_args", "java_vm_arguments", "java_vm_arguments2", "javavmargs"):
        _set_list(job, setting, "JavaVMArgs", "JavaVMArguments")


def _set_list(job: Draft, setting: Setting, old_attribute: str, new_attribute: str) -> None:
    text = setting.text
    if text[0] in "\u201c\u201d\u201e":
        raise setting.error("these quotes would reach the program as part of its arguments")
    try:
        if text[0] == '"':
            job.set(new_attribute, join_new(read_new(text)), setting)
            return
        job.set(old_attribute, " ".join(read_old(text)), setting)
    except ValueError as error:
        raise setting.error(str(error)) from None
    if advice := grouping_advice(text):
        job.warn(setting, advice)
