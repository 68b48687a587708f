"""A private package registry on loopback: PEP 503 pages, npm documents, and any other file by its path."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from aiohttp import web

TOKEN = "registry-credential-0b7f3c"


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


class PackageRegistry:
    """`pages` maps a path to bytes or to a handler. `requests` holds each method, path and credential."""

    def __init__(self, *, tls=None, authorization=f"Bearer {TOKEN}"):
        self.pages, self.requests = {}, []
        self._tls, self._authorization = tls, authorization

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._answer), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def downloads(self):
        return [path for _, path, _ in self.requests if path.endswith((".whl", ".tgz"))]

    def add_wheel(self, name, version, source):
        about = f"{name}-{version}.dist-info"
        wheel = zipped(
            {
                f"{name}.py": source,
                f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
                f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                f"{about}/RECORD": "",
            }
        )
        file = f"{name}-{version}-py3-none-any.whl"
        self.pages[f"/files/{file}"] = wheel
        link = f'<a href="{self.url}/files/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
        self.pages[f"/simple/{name}/"] = (
            self.pages.get(f"/simple/{name}/", b"<!DOCTYPE html>") + link.encode()
        )

    def add_npm_package(self, name, version, source):
        manifest = {"name": name, "version": version}
        packed = tarball({"package/package.json": json.dumps(manifest), "package/index.js": source})
        path = f"/npm/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(packed).digest()).decode()}"
        release = manifest | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        document = {"name": name, "dist-tags": {"latest": version}, "versions": {version: release}}
        self.pages |= {path: packed, f"/npm/{name}": json.dumps(document).encode()}

    async def _answer(self, request):
        given = request.headers.get("Authorization")
        self.requests.append((request.method, request.path, given))
        if self._authorization and given != self._authorization:
            return web.Response(status=401, text=f"{given} is not accepted")
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=201)
        if (page := self.pages.get(request.path)) is None:
            return web.Response(status=404, text=f"Nothing here for {given}")
        if callable(page):
            return await page(request)
        kind = "text/html" if page.startswith(b"<!DOCTYPE") else "application/octet-stream"
        return web.Response(body=page, content_type=kind)
