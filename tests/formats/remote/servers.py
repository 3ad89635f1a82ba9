"""A small server on loopback that speaks as much of HTTP, S3 or Cloud Storage as is needed."""

import contextlib
import email.utils
import hashlib
import http.server
import json
import re
import threading
from urllib.parse import parse_qs, unquote, urlencode, urlsplit
from xml.sax.saxutils import escape

BUCKET = "bucket"
_DATE = "2020-01-01T00:00:00.000Z"


class Server(http.server.ThreadingHTTPServer):
    """`files` has each object's bytes by name. `downloads` lists those that were sent.

    `refusal` is given each request, and may return a status. `on_download` is given each request
    for content, and may return how many bytes to send before hanging up. `uploads` has
    the pieces of each upload that is neither complete nor aborted.
    """

    request_queue_size = 128

    def __init__(self, scheme, tls=None):
        handler = {"s3": _S3, "gs": _Gcs}.get(scheme, _Web)
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.scheme, self.files, self.downloads, self.requests = scheme, {}, [], []
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.refusal = self.on_download = lambda request: None
        self.validators = lambda data: {"ETag": f'"{_digest(data)}"'}
        self.redirects, self.has_lengths, self.is_listable = {}, True, True
        self.uploads, self.page_size, self.least_piece = {}, 3, 5 << 20
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, name):
        if self.scheme in ("s3", "gs"):
            return f"{self.scheme}://{BUCKET}/{name}"
        return f"{self.endpoint}/{name}"

    def put_folder(self, prefix, folder):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.files[f"{prefix}/{path.relative_to(folder)}"] = path.read_bytes()

    def stop(self):
        if not self.stopped.is_set():
            self.stopped.set()
            self.shutdown()
            self.server_close()

    def handle_error(self, request, address):
        """Clients hang up when they have seen enough."""


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:15]


def _generation(data):
    return str(int(_digest(data), 16))


class _Handler(http.server.BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    protocol_version = "HTTP/1.1"  # which answers "Expect: 100-continue"

    def do_GET(self):
        parts = urlsplit(self.path)
        self.query = {key: values[0] for key, values in parse_qs(parts.query, True).items()}
        self.server.requests.append(self)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if status := self.server.refusal(self):
            self.fail(status)
        elif self.command in ("GET", "HEAD"):
            self.answer(unquote(parts.path))
        else:
            self.change(unquote(parts.path), body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass

    def send(self, status, body=b"", headers=(), limit=None):
        self.send_response(status)
        if self.server.has_lengths:
            self.send_header("Content-Length", len(body))
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            with contextlib.suppress(OSError):
                self.wfile.write(body[:limit])

    def fail(self, status):
        self.send(status)

    def send_file(self, name):
        if name not in self.server.files:
            return self.fail(404)
        self.name, data, limit = name, self.server.files[name], None
        if self.command == "GET":
            self.server.downloads.append(name)
            limit = self.server.on_download(self)
        headers = self.server.validators(data)
        if self.server.scheme == "gs":
            headers = {**headers, "x-goog-generation": _generation(data)}
        wanted = self.headers["If-Match"] or self.query.get("ifGenerationMatch")
        if wanted and wanted not in headers.values():
            return self.fail(412)
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not span or span[0] == "bytes=0-":
            return self.send(200, data, headers, limit)
        start, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
        if start > last:
            return self.fail(416)
        headers = {**headers, "Content-Range": f"bytes {start}-{last}/{len(data)}"}
        self.send(206, data[start : last + 1], headers, limit)

    def new_upload(self, name):
        upload = f"upload-{len(self.server.requests)}-{_digest(name.encode())}"
        self.server.uploads[upload] = {}
        return upload

    def listing(self, token):
        """One page of names, in which a folder's ends with the delimiter, and the next's token."""
        prefix, mark = self.query.get("prefix", ""), self.query.get("delimiter")
        found, size = {}, self.server.page_size
        for name in sorted(self.server.files.copy()):
            if name.startswith(prefix):
                head, cut, _ = name[len(prefix) :].partition(mark or "\0")
                found[prefix + head + cut] = bool(cut)
        rest = [each for each in found.items() if each[0] > self.query.get(token, "")]
        page = rest[:size]
        files, folders = ([n for n, is_folder in page if is_folder == kind] for kind in (0, 1))
        return files, folders, page[-1][0] if len(rest) > size else None


class _Web(_Handler):
    def answer(self, path):
        if target := self.server.redirects.get(path[1:]):
            return self.send(302, headers={"Location": target})
        if path.endswith("/") and any(name.startswith(path[1:]) for name in self.server.files):
            return self.send(200, b"<html>An index</html>", {"Content-Type": "text/html"})
        self.send_file(path[1:])


class _S3(_Handler):
    def fail(self, status):
        code = {403: "AccessDenied", 404: "NoSuchKey"}.get(status, "InternalError")
        self.send(status, f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode())

    def answer(self, path):
        bucket, _, name = path[1:].partition("/")
        if not self.server.is_listable and name not in self.server.files:
            return self.fail(403)
        if bucket != BUCKET:
            return self.fail(404)
        if name:
            return self.send_file(name)
        files, folders, token = self.listing("continuation-token")
        parts = [f"<KeyCount>{len(files + folders)}</KeyCount>"]
        for name in files:
            data = self.server.files.get(name, b"")
            parts.append(
                f'<Contents><Key>{escape(name)}</Key><ETag>"{_digest(data)}"</ETag>'
                f"<Size>{len(data)}</Size><LastModified>{_DATE}</LastModified></Contents>"
            )
        parts += [f"<CommonPrefixes><Prefix>{escape(n)}</Prefix></CommonPrefixes>" for n in folders]
        if token:
            parts.append("<IsTruncated>true</IsTruncated>")
            parts.append(f"<NextContinuationToken>{escape(token)}</NextContinuationToken>")
        self.send(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())

    def change(self, path, body):
        bucket, _, name = path[1:].partition("/")
        files, uploads, upload = self.server.files, self.server.uploads, self.query.get("uploadId")
        if bucket != BUCKET or (upload and upload not in uploads):
            return self.fail(404)
        if self.command == "DELETE":
            uploads.pop(upload) if upload else files.pop(name, None)
            return self.send(204)
        if "uploads" in self.query:
            return self.send(200, f"<R><UploadId>{self.new_upload(name)}</UploadId></R>".encode())
        if self.command == "POST":
            numbers = re.findall(rb"<PartNumber>(\d+)<", body)
            pieces = [uploads[upload][int(number)] for number in numbers]
            if any(len(piece) < self.server.least_piece for piece in pieces[:-1]):
                return self.fail(400)
            files[name] = b"".join(pieces)
            del uploads[upload]
            return self.send(200, b"<CompleteMultipartUploadResult/>")
        if upload:
            uploads[upload][int(self.query["partNumber"])] = body
        else:
            files[name] = body
        self.send(200, headers={"ETag": f'"{_digest(body)}"'})


class _Gcs(_Handler):
    def fail(self, status):
        message = "Invalid Credentials" if status == 401 else "No"
        self.send(status, json.dumps({"error": {"code": status, "message": message}}).encode())

    def answer(self, path):
        _, is_known, rest = path.partition(f"/storage/v1/b/{BUCKET}/o")
        name = rest[1:]
        if not is_known or (name and name not in self.server.files):
            return self.fail(404)
        if self.query.get("alt") == "media":
            return self.send_file(name)
        if name:
            return self.send(200, json.dumps(self.described(name)).encode())
        if not self.server.is_listable:
            return self.fail(403)
        files, folders, token = self.listing("pageToken")
        page = {"kind": "storage#objects", "prefixes": folders, "nextPageToken": token}
        self.send(200, json.dumps({**page, "items": list(map(self.described, files))}).encode())

    def change(self, path, body):
        _, is_known, rest = path.partition(f"/storage/v1/b/{BUCKET}/o")
        if not is_known:
            return self.fail(404)
        if "upload_id" in self.query:
            return self.resume(self.query["upload_id"], self.query["name"], body)
        if self.command == "DELETE":
            return self.send(204) if self.server.files.pop(rest[1:], 0) != 0 else self.fail(404)
        if self.query["uploadType"] == "resumable":
            name = json.loads(body)["name"]
            query = urlencode({"upload_id": self.new_upload(name), "name": name})
            return self.send(200, headers={"Location": f"{self.server.endpoint}{path}?{query}"})
        boundary = body.partition(b"\n")[0]
        facts, content = (x.partition(b"\n\n")[2] for x in body.split(b"\n" + boundary)[:2])
        self.store(json.loads(facts)["name"], content)

    def resume(self, upload, name, body):
        if self.command == "DELETE":
            del self.server.uploads[upload]
            return self.send(499)
        start, last, size = re.split("[-/]", self.headers["Content-Range"].removeprefix("bytes "))
        if size == "*" and len(body) % (1 << 18):
            return self.fail(400)
        self.server.uploads[upload][int(start)] = body
        if size == "*":
            return self.send(308, headers={"Range": f"bytes=0-{last}"})
        data = b"".join(self.server.uploads.pop(upload).values())
        self.store(name, data) if len(data) == int(size) else self.fail(400)

    def store(self, name, data):
        self.server.files[name] = data
        self.send(200, json.dumps(self.described(name)).encode())

    def described(self, name):
        data = self.server.files.get(name, b"")
        facts = {"size": str(len(data)), "generation": _generation(data)}
        return {"name": name, "bucket": BUCKET, "updated": _DATE, **facts}


def http_date(seconds):
    return email.utils.formatdate(seconds, usegmt=True)
