"""The Accountant: users' priorities and usage. Private."""
