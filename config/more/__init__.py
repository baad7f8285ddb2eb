"""Longer runs, which `sis manager config/` leaves out. Name one to run it."""
