"""Checking an installation, and making a slim one."""
