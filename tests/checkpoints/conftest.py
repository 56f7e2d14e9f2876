from tests.remote_io.conftest import condor

__all__ = ["condor"]
