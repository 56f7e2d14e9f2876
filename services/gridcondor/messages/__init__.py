"""The messages of `wsdl/condor*.xsd`, as typed values: all that one service knows of another. Private."""
