"""A container's state folder, and how a client learns who is running in it. Private."""

import contextlib
import fcntl
import ipaddress
import json
import os
import secrets
import shlex
import stat
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from gridinput.text import NotText, text_of

MULTI_USER_MODE = 0o3770  # Sticky, and what root adds gets the container's group.

ROLES = MANAGER, SUBMIT, EXECUTE = ("manager", "submit", "execute")  # In a container's own pool.
GUEST_ROLES = FLOCK, GATEWAY = ("flock", "gateway")  # In another's.
_LOCK_WAIT_SECONDS = 60
_DYING_SECONDS = 1
_REMEMBERED_BACKUPS = 20


class HomeError(Exception):
    """The container cannot start, or its home cannot be used."""


class AlreadyUp(HomeError):
    pass


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    pid: int
    temporary: bool  # It stops when its last user leaves.
    fingerprint: str = field(default="", compare=False)  # Of the certificate that it presents today.
    limits: dict[str, int] = field(default_factory=dict, compare=False)  # Those that are set.


@dataclass(frozen=True, slots=True)
class Membership:
    """Of a pool that this container has joined, as a member or as a guest."""

    name: str  # Its own, as the head knows it.
    head_url: str
    head_id: str
    head_subject: str
    roles: tuple[str, ...] = (EXECUTE,)
    users: tuple[str, ...] = ()  # For a gateway: those of that pool whose jobs may come to this one.
    token: str = field(default="", repr=False)  # A visitor has this in place of a certificate.


def is_loopback(host: str) -> bool:
    """No name is looked up, since the answer could change before it is used."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.store = self.path / "store.sqlite"
        self.log = self.path / "container.log"
        self.config = self.path / "config.toml"
        self.authority = self.path / "ca"
        self.host_credential = self.path / "host.pem"
        self.trusted = self.path / "certificates"
        self.revocations = self.path / "revocations"  # The CRL that a member's head has sent.
        self._flocks = self.path / "flocks"
        self.runner = self.path / "runner"
        self.restoring = self.path / "restoring"  # There while a restore moves files.
        self.reserve = self.path / "reserve"  # Room that is given up when the disk is full.
        self._backups = self.path / "backups.json"
        self._address = self.path / "address.json"
        self._membership = self.path / "pool.json"
        self._token = self.path / "token"
        self._container_lock = self.path / "container.lock"
        self._users_lock = self.path / "users.lock"

    @classmethod
    def default(cls) -> "Home":
        if chosen := os.environ.get("GRIDCONTAINER_HOME"):
            return cls(Path(chosen).expanduser())
        from platformdirs import user_state_path

        return cls(user_state_path("gridcontainer"))

    @property
    def multi_user(self) -> bool:
        """Whether this is root's folder, in which a container under another account has a place."""
        try:
            return stat.S_IMODE(self.path.stat().st_mode) == MULTI_USER_MODE and self._container_lock.exists()
        except OSError:
            return False

    def create(self) -> None:
        try:
            if self.multi_user:
                self._reserve_roots_files()
                return
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_mode & stat.S_ISVTX:  # Making /tmp private would break the machine.
                raise HomeError(f"{self.path} is a shared folder; give the container one of its own")
            self.path.chmod(0o700)
        except OSError as error:
            raise HomeError(f"cannot use {self.path} as the container's home: {error.strerror}") from None

    def refuse_if_half_restored(self) -> None:
        if os.path.lexists(self.restoring):
            raise HomeError(f"a restore of {self.path} is unfinished; run `gridcontainer restore` again")

    def _reserve_roots_files(self) -> None:
        """Root opens these by name, so the container's account must never get to make one."""
        for path in (self.config, self.log, self._token, self._container_lock, self._users_lock):
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            if (status := path.lstat()).st_uid != 0 or (status.st_nlink > 1 and path != self.config):
                raise HomeError(f"{path} must be a file of root's own; remove it")

    def roots_folder(self, path: Path, mode: int = 0o755) -> Path:
        """For a command that is about to write in it: in a multi-user home, not one that was planted."""
        if self.multi_user:
            with contextlib.suppress(FileExistsError):
                path.mkdir(mode)
            if path.lstat().st_uid != 0:
                raise HomeError(f"{path} must be a folder of root's own; remove it")
        return path

    def share_with(self, uid: int, gid: int) -> None:
        """As root: let this account add files of its own, and read root's through its group."""
        self._reserve_roots_files()
        for path in self.path.iterdir():
            if (owner := path.lstat().st_uid) not in (0, uid):
                raise HomeError(f"{path} belongs to uid {owner}, which is not root or accounts.container")
        os.chown(self.path, 0, gid)
        set_aside = (*self.path.glob("replaced-*"), self.restoring.with_suffix(".new"))
        _share_entries(self.path, gid, (self.runner, self.authority, *set_aside))
        self._users_lock.chmod(0o660)
        self.path.chmod(MULTI_USER_MODE)
        self.roots_folder(self.authority, 0o700)

    def default_config(self) -> Path | None:
        return self.config if self.config.exists() else None

    def container_lock(self) -> IO[str]:
        """Held, exclusively, by the container for as long as its process lives."""
        return self._container_lock.open("a")

    def users_lock(self) -> IO[str]:
        """Shared by those who need a temporary container to stay."""
        return self._users_lock.open("a")

    def token(self) -> str:
        try:
            token = text_of(self._token.read_bytes()).strip()
        except NotText as error:
            raise HomeError(f"{self._token}: {error}; delete it to get a new token") from None
        except OSError as error:
            raise HomeError(f"cannot read {self._token}: {error.strerror}") from None
        if not token.isascii() or not token.isprintable():
            raise HomeError(f"{self._token} must be one line of ASCII; delete it to get a new token")
        return token

    def ensure_token(self) -> str:
        if not self._token.exists() or not self.token():
            self._replace(self._token, secrets.token_hex(32) + "\n").close()
        return self.token()

    def membership(self) -> Membership | None:
        try:
            fields = dict(json.loads(self._membership.read_bytes()))
            fields.update({key: tuple(fields[key]) for key in ("roles", "users") if key in fields})
            return Membership(**fields)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, TypeError) as error:
            raise HomeError(f"cannot read {self._membership}: {error}; delete it, and join again") from None

    def record(self, membership: Membership) -> None:
        fields = {key: value for key, value in asdict(membership).items() if key != "token" or value}
        self._replace(self._membership, json.dumps(fields, indent=2)).close()

    def flocks(self) -> list[tuple["Home", Membership]]:
        """The other pools that it has joined, oldest first. Each has a folder, laid out as a home is."""
        folders = sorted(self._flocks.glob("[0-9]*"))
        return [(papers, joined) for papers in map(Home, folders) if (joined := papers.membership())]

    def new_flock(self) -> "Home":
        self.roots_folder(self._flocks).mkdir(exist_ok=True)
        last = max((papers.path.name for papers, _ in self.flocks()), default="0")
        return Home(self._flocks / f"{int(last) + 1:04}")

    def share_flocks(self) -> None:
        """A multi-user container that is running cannot yet read what root has just written."""
        if self.multi_user:
            _share_entries(self._flocks, self.path.stat().st_gid, ())

    def publish(self, address: Address) -> IO[str]:
        """The address counts only while the returned file is open, so it dies with the container."""
        text = json.dumps(asdict(address))
        try:
            return self._replace(self._address, text)
        except OSError:
            if not self.has_been_up or self.address():
                raise
        # On a full disk, the last container's file still has its room. Unlocked, it is believed by no one.
        file = os.fdopen(os.open(self._address, os.O_WRONLY | os.O_NOFOLLOW), "w")
        file.truncate(file.write(text))
        fcntl.flock(file, fcntl.LOCK_EX)
        return file

    @property
    def has_been_up(self) -> bool:
        return self._address.exists()

    @property
    def knows_of_backups(self) -> bool:
        return bool(self._known_backups())

    def _known_backups(self) -> list[tuple[float, str]]:
        try:
            with open(os.open(self._backups, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return [(float(one["taken"]), str(one["file"])) for one in json.load(file)]
        except (OSError, ValueError, KeyError, TypeError):
            return []

    def note_backup(self, file: Path, taken: float) -> None:
        """The newest comes last."""
        known = [*(one for one in self._known_backups() if one[1] != str(file)), (taken, str(file))]
        fields = [{"taken": moment, "file": name} for moment, name in known[-_REMEMBERED_BACKUPS:]]
        # A full disk is no reason to be without a backup.
        with contextlib.suppress(OSError), self._replace(self._backups, json.dumps(fields, indent=2)) as kept:
            os.fchmod(kept.fileno(), 0o640)  # In a multi-user home, root writes it for the container.

    def how_to_restore(self) -> str:
        known = self._known_backups()
        present = [one for one in known if os.path.exists(one[1])]
        if not known:
            remedy = "This home knows of no backup; `gridcontainer restore FILE` puts one back."
        else:
            taken, file = (present or known)[-1]
            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(taken))
            which = "The newest backup" + (
                " that is still in its place" if present[-1:] != known[-1:] and present else ""
            )
            remedy = f"{which} is of {moment}: `gridcontainer restore {shlex.quote(file)}`"
            remedy += "." if present else ", although that file has moved."
        return (
            f"{remedy} To begin with an empty store, move {self.store.name}* and {self._address.name} away."
        )

    def address(self, *, stale_too: bool = False) -> Address | None:
        try:
            with self._address.open() as file:
                if try_lock(file, fcntl.LOCK_SH) and not stale_too:
                    # Unlocked: its container is gone, or has just published another.
                    replaced = os.fstat(file.fileno()).st_ino != self._address.stat().st_ino
                    return self.address() if replaced else None
                fields = dict(json.load(file))
                later = fields.get("fingerprint", ""), dict(fields.get("limits", {}))
                return Address(str(fields["url"]), fields["pid"], fields["temporary"], *later)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        except OSError as error:
            raise HomeError(f"cannot read {self._address}: {error.strerror}") from None

    def take_lock(self) -> IO[str]:
        """Raises AlreadyUp. A holder with no address is starting, stopping or dying, which settles soon."""
        lock = self.container_lock()
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while not try_lock(lock, fcntl.LOCK_EX) or self._is_up_without_lock():
            if address := self.address():
                raise AlreadyUp(f"a container is already up in {self.path}, at {address.url}")
            if time.monotonic() > deadline:
                raise HomeError(f"another process holds {lock.name} and does not answer")
            time.sleep(0.02)
        return lock

    def _is_up_without_lock(self) -> bool:
        """Someone has deleted its lock's file. One that is dying lets go of its two files a moment apart."""
        deadline = time.monotonic() + _DYING_SECONDS
        while (address := self.address()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return address is not None

    def wait_until_gone(self, address: Address) -> None:
        """Wait for the process that published an address to end, or to publish another."""
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(address.pid)
            while self.address() in (address, None):
                # Its other threads may outlast the first, and keep its port.
                if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
                    return
                time.sleep(0.005)

    @staticmethod
    def _replace(path: Path, text: str) -> IO[str]:
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        file = os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w")
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                file.close()
            raise
        return file


def _share_entries(folder: Path, gid: int, unshared: tuple[Path, ...]) -> None:
    """Only root can replace what is root's in these folders, so none turns into a link meanwhile."""
    for path in folder.iterdir():
        status = path.lstat()
        is_folder = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o022
        is_file = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
        if status.st_uid == 0 and (is_folder or is_file) and path not in unshared:
            os.chown(path, 0, gid)
            path.chmod(status.st_mode & 0o705 | (0o2050 if is_folder else 0o040))
            if is_folder:
                _share_entries(path, gid, unshared)
