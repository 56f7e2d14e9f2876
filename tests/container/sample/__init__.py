"""A third party's package of services, which the tests install by entry point."""
