"""What several services, and the command, must agree on. Private."""
