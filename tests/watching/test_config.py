import pytest

from gridcontainer import plugins
from gridcontainer.home import Home
from gridcontainer.server import rehearse
from gridcontainer.settings import Settings, SettingsError


def rehearsed(folder, toml):
    (file := folder / "config.toml").write_text(toml)
    return rehearse(Home(folder / "home"), Settings(file))[0]


@pytest.mark.parametrize(
    ("toml", "refusal"),
    [
        ("[container]\nprot = 1", ":2: .* did you mean port"),
        ("[container]\n\ncpus = 1", r":3: .* it belongs in \[startd\]"),
        ("[container]\nmemory_mb = 1", r"did you mean memory_mib, in \[startd\]"),
        ("[container.tls]\nkey = 'a'", r"\[tls\] is a table of its own"),
        ("cpus = 1", r":1: .* such as \[startd\]"),
        ("[instance]\nthreads = 1", "did you mean instances"),
        ("[managers.fork]", r"did you mean \[grid.managers\]"),
        ("[container]\nservices = ['Schedular']", "did you mean Scheduler"),
        ("[grid.managers.slurn]", "did you mean slurm"),
        ("[grid.managers.slurm]\nsubmit_argument = []", "did you mean submit_arguments"),
        ("[startd.universes.python]\ncomand = 'a'", "did you mean command"),
    ],
)
def test_a_misplaced_or_misspelt_name_is_refused_with_the_right_one(tmp_path, toml, refusal):
    with pytest.raises(SettingsError, match=refusal):
        rehearsed(tmp_path, toml)


def test_every_table_is_shown_with_its_lines_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (policy := tmp_path / "policy").write_text(
        "\nclaim_worklife = 7\nCLAIM_WORKLIVE = 1\nDB_PASSWORD = hush\n"
    )
    found = rehearsed(
        tmp_path,
        f'[policy]\nfile = "{policy}"\n[grid.managers.slurm.environment]\nSLURM_JWT = "hush"\n'
        '[container]\npublic_url = "https://me:hush@example.org"\n[history]\nkeep_days = inf',
    )
    shown = {one.name: (one.value, one.source.removeprefix(f"{tmp_path}/")) for one in found.settings}
    assert shown["policy.CLAIM_WORKLIFE"] == ('"7"', "policy:2")
    assert shown["policy.NEGOTIATOR_INTERVAL"] == ("60", "default")
    assert shown["grid.managers.slurm.environment.SLURM_JWT"] == ('"(hidden)"', "config.toml:4")
    assert shown["startd.scratch"] == (f'"{tmp_path}"', "$TMPDIR")
    assert shown["history.keep_days"] == ('"inf"', "config.toml:8")
    assert shown["history.keep_jobs"] == ("1000000", "default")
    assert "hush" not in repr(found)
    assert "did you mean CLAIM_WORKLIFE" in found.warnings[0]
    assert {name.partition(".")[0] for name in shown} == plugins.installed("settings").keys() - {"htcondor"}
    assert not (tmp_path / "home").exists()


@pytest.mark.slow
def test_a_running_container_shows_what_is_in_force_and_what_waits(pool):
    pool.configure("[network]\nsilence = 20")
    before = pool.json("config", "--slots", 3)
    assert (before["running"], before["settings"]["startd.cpus"]) == (
        False,
        {"value": 3, "source": "--slots"},
    )
    pool.up("--slots", 3)
    assert pool.json("config")["settings"].keys() == before["settings"].keys()
    file = pool.home.config

    pool.configure("[network]\nsilence = 30\n[container]\nhost = 'localhost'")
    settings = pool.json("config", "silence", "container.host")["settings"]
    pending = {"value": 30, "source": f"{file}:2", "until": "reload"}
    assert settings["network.silence"] == {"value": 20, "source": f"{file}:2", "pending": pending}
    pool.cli("master", "reload")
    assert [line.split(None, 2) for line in pool.cli("config", "--changed").stdout.splitlines()[1:]] == [
        ["container.host", '"127.0.0.1"', f'default; after a restart, "localhost" from {file}:4'],
        ["network.silence", "30", f"{file}:2"],
        ["startd.cpus", "3", "--slots"],
        ["startd.scratch", f'"{pool.scratch}"', "$TMPDIR"],
    ]

    pool.configure("[netwrok]")
    assert f"{file}:1: no deployed service reads [netwrok]; did you" in pool.cli("config", "log").stderr
    assert "did you mean startd.cpus" in pool.cli("config", "startd.cpu", expect=2).stderr
