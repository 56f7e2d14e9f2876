"""The messages of the contracts in `wsdl/`, as typed values. Private."""
