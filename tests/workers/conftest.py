from tests.parallel.conftest import condor, fresh

__all__ = ["condor", "fresh"]
