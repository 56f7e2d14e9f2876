from tests.cli.conftest import case

__all__ = ["case"]
