"""The single requests with which objects in S3 and Cloud Storage are listed, read and written.

They go through the sessions of s3fs and gcsfs, but not through their files, which ask for an
object's size before reading it and tell nothing of their progress.
"""

import abc
import io
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorbind.formats.remote._failures import StatusError

_CHUNK = 1 << 18


class Listed(NamedTuple):
    """`version` is the ETag or generation, which changes when the object is replaced."""

    size: int
    version: str | None


class Page(NamedTuple):
    """Whole keys, and prefixes that end in a slash. `token` asks for the next page."""

    objects: dict[str, Listed]
    folders: list[str]
    token: str | None


class Piece(NamedTuple):
    data: bytes
    whole: Listed


class Requests(abc.ABC):
    """Made for one attempt. `heard` is when the server last sent something."""

    system: Any

    def __init__(self, bucket: str) -> None:
        self.bucket, self.heard = bucket, time.monotonic()

    @abc.abstractmethod
    async def stat(self, key: str) -> Listed: ...

    @abc.abstractmethod
    async def page(self, prefix: str, is_deep: bool, token: str | None) -> Page: ...

    @abc.abstractmethod
    async def read(self, key: str, span: range, version: str | None) -> Piece:
        """The server refuses with 412 if the object no longer has that version."""

    async def write(self, key: str, data: bytes) -> None:
        await self.system._pipe_file(f"{self.bucket}/{key}", data)

    async def delete(self, key: str) -> None:
        await self.system._rm_file(f"{self.bucket}/{key}")

    @abc.abstractmethod
    async def begin(self, key: str) -> str:
        """Start an upload in several requests, and name it."""

    @abc.abstractmethod
    async def append(self, key: str, upload: str, number: int, start: int, data: bytes) -> str:
        """Send its piece of that number, from 1, and give the receipt."""

    @abc.abstractmethod
    async def complete(
        self, key: str, upload: str, receipts: Sequence[str], start: int, data: bytes
    ) -> None:
        """Send its last piece, which makes the object appear."""

    @abc.abstractmethod
    async def abort(self, key: str, upload: str) -> None: ...

    async def _piece(self, body: Any, span: range, given: str | None, version: str | None) -> Piece:
        """`given` is the header Content-Range, which a server omits if it sends everything."""
        data = io.BytesIO()
        while chunk := await body.read(_CHUNK):
            self.heard = time.monotonic()
            data.write(chunk)
        if given:
            return Piece(data.getvalue(), Listed(int(given.rpartition("/")[2]), version))
        return Piece(data.getvalue()[span.start : span.stop], Listed(data.tell(), version))


class S3Requests(Requests):
    async def stat(self, key: str) -> Listed:
        found = await self._call("head_object", Key=key)
        return Listed(found["ContentLength"], found.get("ETag"))

    async def page(self, prefix: str, is_deep: bool, token: str | None) -> Page:
        mark = None if is_deep else "/"
        found = await self._call(
            "list_objects_v2", Prefix=prefix, Delimiter=mark, ContinuationToken=token
        )
        return Page(
            {x["Key"]: Listed(x["Size"], x.get("ETag")) for x in found.get("Contents", ())},
            [each["Prefix"] for each in found.get("CommonPrefixes", ())],
            found["NextContinuationToken"] if found.get("IsTruncated") else None,
        )

    async def read(self, key: str, span: range, version: str | None) -> Piece:
        found = await self._call("get_object", Key=key, Range=_range(span), IfMatch=version)
        try:
            return await self._piece(
                found["Body"], span, found.get("ContentRange"), found.get("ETag")
            )
        finally:
            found["Body"].close()

    async def begin(self, key: str) -> str:
        return str((await self._call("create_multipart_upload", Key=key))["UploadId"])

    async def append(self, key: str, upload: str, number: int, start: int, data: bytes) -> str:
        body = io.BytesIO(data)
        done = await self._call(
            "upload_part", Key=key, UploadId=upload, PartNumber=number, Body=body
        )
        return str(done["ETag"])

    async def complete(
        self, key: str, upload: str, receipts: Sequence[str], start: int, data: bytes
    ) -> None:
        last = await self.append(key, upload, len(receipts) + 1, start, data)
        parts = [{"PartNumber": at, "ETag": tag} for at, tag in enumerate([*receipts, last], 1)]
        await self._call(
            "complete_multipart_upload", Key=key, UploadId=upload, MultipartUpload={"Parts": parts}
        )

    async def abort(self, key: str, upload: str) -> None:
        await self._call("abort_multipart_upload", Key=key, UploadId=upload)

    async def _call(self, method: str, **arguments: Any) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        return await self.system._call_s3(method, Bucket=self.bucket, **given, **self.system.req_kw)


class GcsRequests(Requests):
    async def stat(self, key: str) -> Listed:
        return _listed(await self.system._call("GET", "b/{}/o/{}", self.bucket, key, json_out=True))

    async def page(self, prefix: str, is_deep: bool, token: str | None) -> Page:
        query = {"prefix": prefix, "delimiter": None if is_deep else "/", "pageToken": token}
        found = await self.system._call("GET", "b/{}/o", self.bucket, json_out=True, **query)
        objects = {each["name"]: _listed(each) for each in found.get("items", ())}
        return Page(objects, found.get("prefixes", []), found.get("nextPageToken"))

    async def read(self, key: str, span: range, version: str | None) -> Piece:
        system = self.system
        # Cloud Storage would otherwise unpack an object that is stored as gzip, and send it all.
        headers = system._get_headers({"Range": _range(span), "Accept-Encoding": "gzip"})
        async with (await system._set_session()).get(
            system.url(f"{self.bucket}/{key}"),
            params=system._get_params({"ifGenerationMatch": version}),
            headers=headers,
            auto_decompress=False,
        ) as response:
            if response.status >= 300:
                raise StatusError(response.status)
            facts = map(response.headers.get, ("Content-Range", "x-goog-generation"))
            return await self._piece(response.content, span, *facts)

    async def write(self, key: str, data: bytes) -> None:
        if len(data) < _CHUNK:
            await super().write(key, data)
        else:  # gcsfs would send it in a way that aiohttp warns of
            await self.complete(key, await self.begin(key), (), 0, data)

    async def begin(self, key: str) -> str:
        address = f"{self.system._location}/upload/storage/v1/b/{self.bucket}/o"
        headers, _ = await self.system._call(
            "POST", address, uploadType="resumable", json={"name": key}
        )
        return str(headers["Location"])

    async def append(self, key: str, upload: str, number: int, start: int, data: bytes) -> str:
        headers, _ = await self._send(upload, start, data, "*")
        if not headers.get("Range", "").endswith(f"-{start + len(data) - 1}"):
            raise StatusError(503)  # it kept less than it was sent
        return ""

    async def complete(
        self, key: str, upload: str, receipts: Sequence[str], start: int, data: bytes
    ) -> None:
        _, description = await self._send(upload, start, data, str(start + len(data)))
        if not description:
            raise StatusError(503)

    async def abort(self, key: str, upload: str) -> None:
        await self.system._call("DELETE", upload)

    async def _send(self, upload: str, start: int, data: bytes, size: str) -> Any:
        headers = {"Content-Range": f"bytes {start}-{start + len(data) - 1}/{size}"}
        return await self.system._call("PUT", upload, headers=headers, data=io.BytesIO(data))


def _range(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"


def _listed(facts: Mapping[str, Any]) -> Listed:
    return Listed(int(facts["size"]), facts.get("generation"))
