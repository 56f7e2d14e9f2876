"""A hosting container for stateful SOAP grid services.

Private: the supported interfaces are the command, the HTTP routes and the contracts in `wsdl/`.
"""
