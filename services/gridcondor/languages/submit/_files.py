"""The job's folder, its standard streams, and the files that go with it."""

from functools import partial

from .._errors import excerpt
from .._values import unquote
from ._draft import Draft, Setting, Step
from ._file_lists import (
    URL_COMMANDS,
    file_list,
    jar_files,
    job_plugins,
    join_path,
    parse_remaps,
    url_file_name,
    url_scheme,
    urls_in,
    without_secrets,
)
from ._resources import KIBIBYTE, as_size
from ._universes import JAVA, LOCAL, NODE_MARK, SCHEDULER, STANDARD, VM

NULL_FILE = "/dev/null"


def checks_files(job: Draft) -> bool:
    if not job.check_files:
        return False
    skip = job.setting("skip_filechecks")
    return not skip or skip.text.lower() == "warn" or not skip.boolean()


def check_exists(job: Draft, setting: Setting, path: str, *, folder: bool | None, hint: str = "") -> bool:
    """Refuse a path that is missing or of the wrong kind; return whether it was found."""
    if "$$(" in path or NODE_MARK in path:
        return False
    facts = job.host.inspect(path)
    if facts and folder in (None, facts.is_folder):
        return True
    problem = "does not exist" if not facts else "is not a folder" if folder else "is a folder"
    if not facts and setting.text[0] in "\"'~" and setting.text[0] in path:
        hint = (
            "; ~ is not expanded, but $ENV(HOME) is" if setting.text[0] == "~" else "; leave out the quotes"
        )
    skip = job.setting("skip_filechecks")
    if not skip or skip.text.lower() != "warn":
        raise setting.error(f"{path} {problem}{hint}")
    job.warn(setting, f"{path} {problem}{hint}")
    return False


def set_initial_folder(job: Draft) -> None:
    job.setting("skip_filechecks")  # It counts as used even when nothing is checked.
    if setting := job.setting("initialdir", "iwd", "initial_dir", "job_iwd"):
        folder = join_path(job.host.cwd, setting.text) if job.host.cwd else setting.text
        if checks_files(job):
            check_exists(job, setting, folder, folder=True)
        job.set("Iwd", folder, setting)
    elif job.host.cwd:
        job.set("Iwd", job.host.cwd)


def _set_stream(commands: tuple[str, str], attribute: str, job: Draft) -> None:
    setting = job.setting(*commands)
    if job.set(attribute, setting.text if setting else NULL_FILE, setting) == NULL_FILE:
        job.set("Transfer" + attribute, False)


def _set_stream_transfer(stream: str, attribute: str, job: Draft) -> None:
    transferred = job.flag("transfer_" + stream, "transfer" + attribute.lower(), default=True)
    if not transferred:
        job.set("Transfer" + attribute, False)
    elif job.get("Transfer" + attribute) is not False:
        job.set("Stream" + attribute, False)
    if job.get("JobUniverse") == VM and (setting := job.origin(attribute)) and setting.text != NULL_FILE:
        raise setting.error("a virtual machine has no standard streams")


def _check_input(job: Draft) -> None:
    if checks_files(job) and job.get("TransferIn") is not False:
        path, setting = job.string("In"), job.origin("In")
        if setting and path and not url_scheme(path):
            check_exists(job, setting, join_path(job.string("Iwd"), path), folder=False)


STREAM_STEPS: tuple[Step, ...] = (
    partial(_set_stream, ("input", "stdin"), "In"),
    partial(_set_stream, ("output", "stdout"), "Out"),
    partial(_set_stream, ("error", "stderr"), "Err"),
    partial(_set_stream_transfer, "input", "In"),
    partial(_set_stream_transfer, "output", "Out"),
    partial(_set_stream_transfer, "error", "Err"),
    _check_input,
)


def _listed(setting: Setting | None) -> list[str]:
    if not setting:
        return []
    try:
        return file_list(unquote(setting.text))
    except ValueError as error:
        raise setting.error(str(error)) from None


def set_input_files(job: Draft) -> None:
    setting = job.setting("transfer_input_files", "transferinputfiles")
    names = _listed(setting)
    if setting and checks_files(job):
        for name in names:
            if not url_scheme(name):
                path = join_path(job.string("Iwd"), name)
                check_exists(job, setting, path, folder=None, hint=_list_hint(name))
    if image := job.string("ContainerImageFullPath"):
        names.append(image)
    if job.get("JobUniverse") == JAVA:
        names += _jar_files(job)
    if names:
        job.set("TransferInput", ",".join(names), setting)


def _jar_files(job: Draft) -> list[str]:
    setting, names = job.origin("JarFiles"), jar_files(job.string("JarFiles"))
    for name in names if setting and checks_files(job) else ():
        if setting and not url_scheme(name):
            check_exists(job, setting, join_path(job.string("Iwd"), name), folder=None)
    return names


def _list_hint(name: str) -> str:
    if "*" in name:
        return "; wildcards are not expanded here, but a folder can be listed"
    return "; commas separate the names" if " " in name else ""


def set_output_files(job: Draft) -> None:
    if setting := job.setting("transfer_output_files", "transferoutputfiles"):
        job.set("TransferOutput", ",".join(_listed(setting)), setting)
    if job.get("JobUniverse") == STANDARD:  # It writes them where they belong.
        job.set("TransferOutput", "")
    if setting := job.setting("transfer_output_remaps", "transferoutputremaps"):
        text = unquote(setting.text)
        try:
            parse_remaps(text)
        except ValueError as error:
            raise setting.error(str(error)) from None
        if text:
            job.set("TransferOutputRemaps", text, setting)


def set_transfer_mode(job: Draft) -> None:
    should = job.setting("should_transfer_files", "shouldtransferfiles")
    when = job.setting("when_to_transfer_output", "whentotransferoutput")
    moment = when.choice("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS") if when else "ON_EXIT"
    mode = "YES" if moment == "ON_EXIT_OR_EVICT" else "IF_NEEDED"
    if should:
        mode = {"true": "YES", "false": "NO"}.get(should.text.lower()) or should.choice(
            "YES", "NO", "IF_NEEDED"
        )
        if mode == "NO" and job.get("JobUniverse") == STANDARD:
            raise should.error("the standard universe always transfers the executable and its streams")
        if mode == "NO":
            _refuse_transfers(job, when)
        elif mode == "IF_NEEDED" and when and moment == "ON_EXIT_OR_EVICT":
            raise when.error("ON_EXIT_OR_EVICT needs should_transfer_files = YES, not IF_NEEDED")
    job.set("ShouldTransferFiles", mode, should)
    if job.string("ShouldTransferFiles").upper() != "NO":
        job.set("WhenToTransferOutput", moment, when)


def _refuse_transfers(job: Draft, when: Setting | None) -> None:
    executable = job.setting("transfer_executable", "transferexecutable")
    for setting in (
        job.origin("TransferInput"),
        job.origin("TransferOutput"),
        when,
        executable if executable and executable.boolean() else None,
    ):
        if setting and not setting.label.startswith("+"):
            raise setting.error("it contradicts should_transfer_files = NO; remove one of the two")


def set_transfer_methods(job: Draft) -> None:
    """Name the kinds of URL in an attribute of their own, which changes less often than the lists do."""
    methods = {url_scheme(url) or "" for name in URL_COMMANDS for url in urls_in(name, job.string(name))}
    if methods and (methods := methods - job_plugins(job.string("TransferPlugins")).keys()):
        job.set("WantTransferPluginMethods", ",".join(sorted(methods)))


def check_urls(job: Draft) -> None:
    if (setting := job.origin("OutputDestination")) and not url_scheme(job.string("OutputDestination")):
        raise setting.is_not("a URL; for a folder, write file:///FOLDER or use transfer_output_remaps")
    for attribute in ("TransferInput", "In", "Out", "Err", "OutputDestination"):
        if not ((urls := urls_in(attribute, job.string(attribute))) and (setting := job.origin(attribute))):
            continue
        nameless = (url for url in urls if not url_file_name(url))
        if attribute in ("TransferInput", "In") and (url := next(nameless, None)):
            raise setting.error(f"{excerpt(without_secrets(url))} has no path to name the file by")
        if attribute != "TransferInput" and (
            job.get("ShouldTransferFiles") == "NO"
            or job.get("JobUniverse") in (LOCAL, SCHEDULER)
            or job.get("Transfer" + attribute) is False
        ):
            raise setting.error("a URL needs file transfer, and this job runs without it")


def check_transfer_plugins(job: Draft) -> None:
    if not (setting := job.origin("TransferPlugins")):
        return
    programs = job_plugins(job.string("TransferPlugins")).values()
    if not (programs and all(programs)):
        raise setting.is_not("like `METHOD = PROGRAM` or `METHOD1, METHOD2 = PROGRAM; METHOD3 = OTHER`")
    for program in programs if checks_files(job) else ():
        check_exists(job, setting, join_path(job.string("Iwd"), program), folder=False)


def set_sizes(job: Draft) -> None:
    """Estimate what the job brings with it, in KiB, which the default request_disk is based on."""
    program = inputs = 0
    if job.get("JobUniverse") == VM:
        memory = job.get("JobVMMemory")
        program = min(memory, 2**40) * 1024 if isinstance(memory, int) else 0
    elif job.host.cwd:
        program = _kibibytes(job, job.string("Cmd"))
        names = job.string("TransferInput").split(",")
        if job.get("TransferIn") is not False:
            names.append(job.string("In"))
        folder = job.string("Iwd")
        inputs = sum(_kibibytes(job, join_path(folder, name)) for name in names if name and "://" not in name)
    job.set("ExecutableSize", program)
    job.set("ImageSize", _given_size(job, "image_size", "imagesize") or program)
    job.set("DiskUsage", _given_size(job, "disk_usage", "diskusage") or program + inputs)
    job.set("TransferInputSizeMB", -(-(program + inputs) // 1024))


def _kibibytes(job: Draft, path: str) -> int:
    facts = job.host.inspect(path, measure=True) if path else None
    return -(-facts.size // KIBIBYTE) if facts else 0


def _given_size(job: Draft, *names: str) -> int | None:
    setting = job.setting(*names)
    if not setting:
        return None
    size = as_size(setting.text, KIBIBYTE)
    if not size:
        raise setting.error(f"'{excerpt(setting.text)}' is not a size above zero, such as 20MB")
    return size
