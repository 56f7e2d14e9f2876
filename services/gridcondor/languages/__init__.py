"""Job description languages: text in, job ads out."""
