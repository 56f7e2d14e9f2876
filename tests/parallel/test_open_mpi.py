"""What a worker says of Open MPI, and that its jobs find what it advertises."""

from gridcondor.classad import ClassAd
from gridcondor.universes import Launch, Setup
from gridcondor.universes.worker import installed


def test_only_open_mpi_is_advertised_and_nodes_get_its_folder(tmp_path, monkeypatch):
    universe = installed()["parallel"].load()(Setup("parallel", {}, lambda knob: ""))
    monkeypatch.setenv("PATH", str(tmp_path))
    vanilla = Launch(ClassAd(), ClassAd(), "1", ("/job",), {"PATH": "/bin"}, "/", "/", "/", (0, 0))
    found = []
    for program in ("mpiexec", "mpirun", "orted"):
        (tmp_path / program).touch(0o755)
        found.append((universe.find(), universe.launch(vanilla).environment["PATH"]))
    assert found == [({}, "/bin"), ({}, "/bin"), ({"HasOpenMPI": True}, f"/bin:{tmp_path}")]
