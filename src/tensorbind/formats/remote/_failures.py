"""The errors of aiohttp, s3fs and gcsfs in our own words, since theirs may hold a secret."""

import errno
import os
import re
import socket
import ssl
from collections.abc import Iterator

from tensorbind import errors
from tensorbind._base.messages import short_str
from tensorbind.formats.remote._url import Url

TIMEOUT_VARIABLE = "TENSORBIND_REMOTE_TIMEOUT"
MOVE_CACHE = "set TENSORBIND_CACHE to another folder"
DENIED = (errors.PermissionDeniedError, errors.UnauthenticatedError)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CREDENTIALS = {
    "s3": "check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "check GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
}
_WEB_CREDENTIALS = "check the password, or whether the URL's signature has expired"
# By the names of the libraries' classes, of which only one's may be installed.
_CUT_SHORT = re.compile("Payload|IncompleteRead|ContentLength|TransferEncoding|Checksum")
_NO_CONNECTION = re.compile("Connect|Timeout|Transport|Proxy|HTTPClientError")
_NO_CREDENTIALS = re.compile("Credential|Refresh|Token|ProfileNotFound|SSO")


class StatusError(Exception):
    """An HTTP status for which no library has raised an error."""

    def __init__(self, status: int) -> None:
        self.status = status


def too_slow(url: Url, timeout: float) -> errors.TensorbindError:
    return errors.DeadlineExceededError(
        f"cannot reach {short_str(url)}: it sent little or nothing for {timeout:g} s; try again, "
        f"or set {TIMEOUT_VARIABLE} to more seconds"
    )


def explained(error: BaseException, url: Url) -> errors.TensorbindError:
    causes, name = list(_causes(error)), short_str(url)
    kinds = " ".join(kind.__name__ for each in causes for kind in type(each).__mro__)
    for cause in causes:
        if isinstance(cause, errors.TensorbindError):
            return cause
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            why = getattr(cause, "verify_message", None) or getattr(cause, "reason", "TLS failed")
            variable = "AWS_CA_BUNDLE" if url.scheme == "s3" else "SSL_CERT_FILE"
            return errors.FailedPreconditionError(
                f"cannot trust the server of {name}: {short_str(why, 120)}; if its certificate is "
                f"your organisation's own, set {variable} to that of its authority"
            )
        if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
            return errors.ResourceExhaustedError(f"{name} does not fit in the cache; {MOVE_CACHE}")
    if "TooManyRedirects" in kinds:
        return errors.InvalidArgumentError(f"{name} redirects without end; check the URL")
    if status := status_of(error):
        return of_status(status, url)
    if _CUT_SHORT.search(kinds):
        return cut_short(url)
    if _NO_CONNECTION.search(kinds):
        return errors.UnavailableError(
            f"cannot reach {name}: {_reason(causes)}; check the URL, the network and the proxy"
        )
    kind = type(error).__name__
    if _NO_CREDENTIALS.search(kinds):
        return errors.UnauthenticatedError(
            f"found no usable credentials for {name} ({kind}); {_remedy(url)}"
        )
    if isinstance(error, FileNotFoundError):
        return of_status(404, url)
    return errors.InvalidArgumentError(
        f"cannot use {name} ({kind}); check the URL and the settings for its server"
    )


def status_of(error: BaseException) -> int | None:
    return next(filter(None, map(_status, _causes(error))), None)


def of_status(status: int, url: Url) -> errors.TensorbindError:
    name = short_str(url)
    if status in (404, 410):
        return errors.PathNotFoundError(f"{name} does not exist; check the URL")
    if status in (401, 403, 407):
        kind = errors.PermissionDeniedError if status == 403 else errors.UnauthenticatedError
        return kind(f"access to {name} was refused (HTTP {status}); {_remedy(url)}")
    if status in (408, 429) or status >= 500:
        return errors.UnavailableError(
            f"cannot reach {name}: its server answered HTTP {status}; try again later"
        )
    return errors.InvalidArgumentError(
        f"expected a file at {name}, but its server answered HTTP {status}; check the URL"
    )


def cut_short(url: Url) -> errors.TensorbindError:
    return errors.DataLossError(f"the download of {short_str(url)} was cut short; try again")


def _remedy(url: Url) -> str:
    return _CREDENTIALS.get(url.scheme, _WEB_CREDENTIALS)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _status(error: BaseException) -> int | None:
    """The HTTP status in an error of botocore or gcsfs."""
    if isinstance(error, StatusError):
        return error.status
    if isinstance(response := getattr(error, "response", None), dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        is_expired = "Token" in str(response.get("Error", {}).get("Code"))  # which comes as a 400
        return 401 if is_expired else status if isinstance(status, int) else None
    if type(error).__name__ == "HttpError":
        code = str(getattr(error, "code", ""))
        return int(code) if code.isdecimal() else None
    return 403 if type(error) is OSError and str(error).startswith("Forbidden") else None


def _reason(causes: list[BaseException]) -> str:
    for cause in reversed(causes):
        if isinstance(cause, socket.gaierror):
            return "the host's name is not known"
        if isinstance(cause, OSError) and cause.errno and cause.errno in errno.errorcode:
            return os.strerror(cause.errno).lower()
    return "the connection failed"
