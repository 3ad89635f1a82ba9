"""Models at URLs, which are read from a copy in a cache, and objects that are used in place."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_fetch": "Copy fetch folders_at",
    "_object_path": "ObjectPath delete_objects read_objects",
    "_object_requests": "Listed",
    "_url": "Url parse_url",
}
__getattr__ = offer(__name__, _OFFERED)
