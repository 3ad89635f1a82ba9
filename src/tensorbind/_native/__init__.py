"""The binding to the C API: the only package that handles pointers."""
