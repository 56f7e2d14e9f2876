"""A real HTCondor pool on loopback, in a folder of its own. `.ci/htcondor` installs the daemons."""

import contextlib
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import textwrap
from pathlib import Path

import psutil

from tests.outside import missing, need_module
from tests.pool import eventually, is_alive

RELEASE = Path(os.environ.get("TEST_HTCONDOR_RELEASE", "/opt/htcondor")) / "usr"
DOMAIN = "pool.test"
# The first runs the daemons and is a queue super user.
SERVICE, ALICE, BOB = "htcpool", "htcalice", "htcbob"

CONFIGURATION = """
    LIBEXEC = $(RELEASE_DIR)/libexec/condor
    ETC = $(LOCAL_DIR)/etc
    RUN = $(LOCAL_DIR)/run
    LOCK = $(LOCAL_DIR)/lock
    LOCAL_CONFIG_DIR =
    DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
    use FEATURE : StaticSlots

    # Nothing leaves the machine or changes it.
    CONDOR_HOST = 127.0.0.1
    COLLECTOR_HOST = 127.0.0.1:$(SHARED_PORT_PORT)
    NETWORK_INTERFACE = 127.0.0.1
    BIND_ALL_INTERFACES = false
    ENABLE_IPV6 = false
    NO_DNS = true
    DEFAULT_DOMAIN_NAME = $(UID_DOMAIN)
    NETWORK_HOSTNAME = node.$(UID_DOMAIN)
    CONDOR_DEVELOPERS = NONE
    CONDOR_DEVELOPERS_COLLECTOR = NONE
    FLOCK_TO =
    MAIL = /bin/true
    ENABLE_KERNEL_TUNING = false
    BASE_CGROUP =
    MOUNT_UNDER_SCRATCH =
    RUNBENCHMARKS = false
    STARTD_DETECT_GPUS =
    DOCKER =
    SINGULARITY =

    TRUST_UID_DOMAIN = true
    SEC_DEFAULT_AUTHENTICATION = REQUIRED
    SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS, FS
    ALLOW_READ = *
    ALLOW_WRITE = *@$(UID_DOMAIN)
    ALLOW_DAEMON = condor@*, htcpool@$(UID_DOMAIN), root@$(UID_DOMAIN)
    ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
    ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)
    QUEUE_SUPER_USERS = root, condor, htcpool
    QUEUE_SUPER_USER_MAY_IMPERSONATE = ^htc(alice|bob|pool)$

    # With the defaults a job waits up to a minute for a slot.
    NEGOTIATOR_INTERVAL = 1
    NEGOTIATOR_CYCLE_DELAY = 0
    NEGOTIATOR_MIN_INTERVAL = 0
    # The collector still has the old claim of a slot that was just used, and matching it wastes a cycle.
    NEGOTIATOR_POST_JOB_RANK = random(1000)
    SCHEDD_INTERVAL = 1
    SCHEDD_MIN_INTERVAL = 0
    UPDATE_INTERVAL = 2
    # Until then, condor_tail cannot find the job.
    STARTER_INITIAL_UPDATE_INTERVAL = 1
    PERIODIC_EXPR_INTERVAL = 1
    # On a busy machine these would stretch the intervals.
    SCHEDD_INTERVAL_TIMESLICE = 1
    SCHEDD_NEGOTIATE_TIMESLICE = 1
    CURB_MATCHMAKING = false
    ENABLE_URL_TRANSFERS = false
    MASTER_BACKOFF_CONSTANT = 1
    MASTER_BACKOFF_CEILING = 1
"""


def need_htcondor():
    if os.geteuid() != 0:
        missing("needs root, to run HTCondor's jobs under other accounts")
    if not (RELEASE / "sbin/condor_master").exists():
        missing(f"HTCondor is not in {RELEASE.parent}: run .ci/htcondor")
    need_module("htcondor2")


def public_folder(parent="/tmp"):
    """One that every account can write, as pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="htc", dir=parent))
    folder.chmod(0o777)
    return folder


def as_account(name):
    """Arguments for `subprocess`."""
    return {"user": name, "group": pwd.getpwnam(name).pw_gid, "extra_groups": []} if name else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Site:
    """Up once made, and a context manager.

    `settings` are more lines of configuration. `rotate_at` is the EVENT_LOG's size in bytes. A `personal`
    pool is not started by root: it accepts any Owner, and runs every job as the service account.
    """

    def __init__(self, settings="", *, slots=8, event_log=True, rotate_at=None, personal=False):
        need_htcondor()
        self.folder = public_folder()
        self.config = self.folder / "condor_config"
        self.event_log = self.folder / "log/EventLog" if event_log else None
        self.environment = {
            "CONDOR_CONFIG": str(self.config),
            "PATH": f"{RELEASE}/bin:{RELEASE}/sbin:/usr/bin:/bin",
        }
        self.master, self._starter = None, SERVICE if personal else None
        try:
            self._lay_out()
            self._configure(settings, slots, rotate_at, personal)
            self.master = subprocess.Popen(
                [RELEASE / "sbin/condor_master", "-f"],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                **as_account(self._starter),
            )
            self._until_schedd_answers()
            eventually(lambda: len(self._output("condor_status", "-af", "Name").split()) == slots, 60)
            self.token = self.token_for(SERVICE, "READ", "WRITE")
        except BaseException:
            self.close()
            raise

    def _lay_out(self):
        self.folder.chmod(0o755)
        for name in "", "log", "spool", "execute", "lock", "run":
            (self.folder / name).mkdir(exist_ok=True)
            shutil.chown(self.folder / name, SERVICE)
        for name in "passwords.d", "tokens.d":
            (self.folder / "etc" / name).mkdir(0o700, parents=True)
            shutil.chown(self.folder / "etc" / name, self._starter or "root")

    def _configure(self, settings, slots, rotate_at, personal):
        service = pwd.getpwnam(SERVICE)
        values = {
            "RELEASE_DIR": RELEASE,
            "LOCAL_DIR": self.folder,
            "CONDOR_IDS": f"{service.pw_uid}.{service.pw_gid}",
            "UID_DOMAIN": DOMAIN,
            "SHARED_PORT_PORT": free_port(),
            "NUM_CPUS": slots,
            "MEMORY": 1024 * slots,
            "EVENT_LOG": self.event_log or "",
        }
        if rotate_at:
            values |= {"EVENT_LOG_MAX_SIZE": rotate_at, "EVENT_LOG_MAX_ROTATIONS": 100}
        if personal:
            values["QUEUE_SUPER_USER_MAY_IMPERSONATE"] = ".*"
        lines = "".join(f"{name} = {value}\n" for name, value in values.items())
        self.config.write_text(textwrap.dedent(CONFIGURATION) + lines + textwrap.dedent(settings) + "\n")

    def run(self, *command, user=None, check=True, **options):
        """One of HTCondor's commands, as root or under the account `user`."""
        options = {"cwd": self.folder, "timeout": 60, **as_account(user), **options}
        done = subprocess.run(
            list(map(str, command)), env=self.environment, capture_output=True, text=True, **options
        )
        assert not (check and done.returncode), f"{command}: {done.stdout}{done.stderr}"
        return done

    def _output(self, *command):
        return self.run(*command, check=False).stdout

    def token_for(self, name, *levels):
        """A file with an IDTOKEN, restricted to the levels if any are given."""
        limits = [word for level in levels for word in ("-authz", level)]
        path = Path(tempfile.mkdtemp(dir=self.folder)) / name
        path.touch(0o600)
        made = self.run("condor_token_create", "-identity", f"{name}@{DOMAIN}", *limits, user=self._starter)
        path.write_text(made.stdout)
        return path

    def submit(self, text, user=ALICE, cwd=None):
        """By plain condor_submit. Returns the ids of one cluster."""
        cwd = cwd or public_folder(self.folder)
        said = self.run("condor_submit", "-terse", "-", input=textwrap.dedent(text), user=user, cwd=cwd)
        cluster, _, last = said.stdout.split()[-1].partition(".")
        return tuple(f"{cluster}.{proc}" for proc in range(int(last) + 1))

    def queue(self, constraint="true"):
        """The schedd's own word, past the container."""
        return json.loads(
            self.run("condor_q", "-allusers", "-json", "-constraint", constraint).stdout or "[]"
        )

    def history(self, constraint="true"):
        return json.loads(self.run("condor_history", "-json", "-constraint", constraint).stdout or "[]")

    def daemon(self, name):
        """The live process of `schedd`, `startd`, `collector` or `negotiator`, if there is one."""
        for child in psutil.Process(self.master.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.name()[:15] == f"condor_{name}"[:15] and is_alive(child.pid):
                    return child
        return None

    def stop_schedd(self):
        """Until `start_schedd`. Running jobs are evicted."""
        schedd = self.daemon("schedd")
        self.run("condor_off", "-fast", "-daemon", "schedd")
        eventually(lambda: not is_alive(schedd.pid))

    def start_schedd(self):
        self.run("condor_on", "-daemon", "schedd")
        self._until_schedd_answers()

    def kill_schedd(self):
        """Returns when the master has started another."""
        schedd = self.daemon("schedd")
        schedd.kill()
        eventually(lambda: not is_alive(schedd.pid))
        self._until_schedd_answers()

    @contextlib.contextmanager
    def frozen_schedd(self):
        schedd = self.daemon("schedd")
        schedd.suspend()
        try:
            yield
        finally:
            schedd.resume()

    def _until_schedd_answers(self):
        eventually(lambda: self.run("condor_q", "-totals", check=False).returncode == 0, 60)

    def close(self):
        if self.master and self.master.poll() is None:
            master = psutil.Process(self.master.pid)
            family = master.children(recursive=True)
            self.master.send_signal(signal.SIGQUIT)
            try:
                self.master.wait(1)
            except subprocess.TimeoutExpired:  # A startd can take ten seconds to let go of its claims.
                family += master.children(recursive=True)
                self.master.kill()
                self.master.wait()
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.close()
