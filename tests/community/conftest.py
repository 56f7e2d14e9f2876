from tests.services.conftest import condor, fresh

__all__ = ["condor", "fresh"]
