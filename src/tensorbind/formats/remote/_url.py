"""A URL, with its secrets kept apart from what may be printed."""

import dataclasses
import re
from urllib.parse import quote, unquote, urlsplit

from tensorbind._base.messages import short_repr, short_str
from tensorbind.errors import InvalidArgumentError

_MAX_LENGTH = 16_384
_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "https": "https", "http": "http"}
_CHAINED = re.compile(r"^\w+::|::\w+:/")
_AS_WRITTEN = "!$%&'()*+,/:;=?@[]"
# The parameters with which S3, Cloud Storage, CloudFront and Azure sign a URL.
_SIGNING = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|signature|expires|policy|key-pair-id|awsaccesskeyid"
    r"|googleaccessid|sig|s[eiprtv]|spr|sip|ss|srt|sk(oid|tid|[estv]))=",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class Url:
    """`str` and `repr` leave out `login` and `query`. A web URL's `path` is percent-encoded."""

    scheme: str
    host: str
    path: str
    login: str = dataclasses.field(default="", repr=False)
    query: str = dataclasses.field(default="", repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    @property
    def is_web(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def name(self) -> str:
        last = self.path.rstrip("/").rpartition("/")[2]
        return unquote(last) if self.is_web else last

    @property
    def parent(self) -> "Url":
        return dataclasses.replace(self, path=self.path.rstrip("/").rpartition("/")[0])

    def child(self, name: str) -> "Url":
        """It keeps the query, since one signature can cover a whole folder."""
        part = quote(name) if self.is_web else name
        return dataclasses.replace(self, path=f"{self.path.rstrip('/')}/{part}")

    def with_secrets(self) -> str:
        login, query = self.login and f"{self.login}@", self.query and f"?{self.query}"
        return f"{self.scheme}://{login}{self.host}{self.path or '/'}{query}"

    def identity(self) -> list[str]:
        """What tells one source from another. A URL that is signed anew is the same source."""
        chosen = [each for each in self.query.split("&") if each and not _SIGNING.match(each)]
        return [str(self).rstrip("/"), self.login.partition(":")[0], *chosen]


def parse_url(text: str) -> Url:
    """One slash after the scheme counts as two, since pathlib folds them."""
    if _CHAINED.search(text.partition("?")[0]):
        raise InvalidArgumentError(
            "expected one URL, but got several chained with '::'; pass only the model's own, "
            "since archives are unpacked and downloads are cached anyway"
        )
    written, _, rest = text.partition(":/")
    if (scheme := _SCHEMES.get(written.lower())) is None:
        raise InvalidArgumentError(
            "expected a path, or a URL that starts with s3://, gs://, https:// or http://, but "
            f"got one that starts with {short_repr(written + '://', 30)}; pass a local path"
        )
    _check_printable(text)
    rest = rest.removeprefix("/")
    return _bucket_url(scheme, rest) if scheme in ("s3", "gs") else _web_url(scheme, rest)


def parse_bucket_url(text: str) -> Url:
    """For a table or a pattern, in which a question mark that starts no query is a wildcard."""
    written, _, rest = text.partition(":/")
    if (scheme := _SCHEMES.get(written.lower())) not in ("s3", "gs"):
        raise InvalidArgumentError(
            "expected a path, or a URL that starts with s3:// or gs://, but got one that starts "
            f"with {short_repr(written + '://', 30)}; use a local file, or a bucket's own URL"
        )
    _check_printable(text)
    return _bucket_url(scheme, rest.removeprefix("/"), r"\?[\w-]+=")


def _check_printable(text: str) -> None:
    if len(text) > _MAX_LENGTH or not text.isprintable():
        raise InvalidArgumentError(
            f"expected a URL of at most {_MAX_LENGTH:,} printable characters, with no line break"
        )


def _bucket_url(scheme: str, rest: str, query: str = r"\?") -> Url:
    bucket, slash, key = rest.partition("/")
    if not re.fullmatch(r"\w[\w.-]*", bucket, re.ASCII):
        raise InvalidArgumentError(
            f"expected a URL such as {scheme}://bucket/name, but got no valid name of a bucket; "
            "credentials go in the environment, not in the URL"
        )
    if re.search(query, key):
        url = Url(scheme, bucket, slash + key.partition("?")[0])
        raise InvalidArgumentError(
            f"expected no query after {short_str(url)}; leave it out or, for a model that is "
            "signed or is one version of an object, pass its https:// URL"
        )
    return Url(scheme, bucket, slash + key)


def _web_url(scheme: str, rest: str) -> Url:
    try:
        parts = urlsplit(f"{scheme}://{rest}")
        is_valid = bool(parts.hostname) and parts.port != 0 and " " not in parts.netloc
        login, _, host = parts.netloc.rpartition("@")
        host = host.encode("idna").decode() if not host.isascii() else host
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InvalidArgumentError(
            f"expected a URL such as {scheme}://host/model.zip, but got no valid host and port; "
            "in a password, write '/', '?' and '#' as %2F, %3F and %23"
        )
    path, query = (quote(each, _AS_WRITTEN) for each in (parts.path, parts.query))
    return Url(scheme, host.lower(), path, login, query)
