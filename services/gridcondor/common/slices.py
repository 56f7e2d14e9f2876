from gridcontainer.hosting import sliced

__all__ = ["sliced"]
