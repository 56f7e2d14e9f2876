"""A hosting container for stateful SOAP grid services."""
