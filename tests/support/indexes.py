"""Package indexes on loopback. Each has one package, `sums`, whose `add` leaves a sign that it was called."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

SIGN = "added"
"""The file that `add` writes in `XDG_CACHE_HOME`."""
_PYTHON = f"""
import os, pathlib
def add(a, b):
    folder = pathlib.Path(os.environ["XDG_CACHE_HOME"])
    folder.mkdir(exist_ok=True)
    (folder / "{SIGN}").touch()
    return a + b
"""
_JAVASCRIPT = f"""
const fs = require("node:fs"), folder = process.env.XDG_CACHE_HOME;
module.exports = (a, b) => {{
  fs.mkdirSync(folder, {{recursive: true}});
  fs.writeFileSync(folder + "/{SIGN}", "");
  return a + b;
}};
"""
_GO = f"""package sums
import "os"
func Add(a, b int) int {{
    os.MkdirAll(os.Getenv("XDG_CACHE_HOME"), 0o755)
    os.WriteFile(os.Getenv("XDG_CACHE_HOME") + "/{SIGN}", nil, 0o644)
    return a + b
}}
"""
_RUST = f"""
pub fn add(a: i32, b: i32) -> i32 {{
    let folder = std::env::var("XDG_CACHE_HOME").unwrap();
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder + "/{SIGN}", "").unwrap();
    a + b
}}
"""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self, *, with_body=True):
        server, path = self.server, unquote(self.path.partition("?")[0])
        status, body = (200, server.files[path]) if path in server.files else (404, b"")
        if server.login and self.headers.get("Authorization") != server.login:
            status, body = 401, b""
        self.send_response(status)
        kind = "text/html" if path.endswith("/") else "application/octet-stream"
        self.send_header("Content-Type", "application/json" if body.startswith(b"{") else kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if with_body else b"")

    def do_HEAD(self):
        self.do_GET(with_body=False)

    def log_message(self, *args):
        pass


@contextmanager
def file_server(address):
    """Inside a network list, 127.0.0.1 is reached directly, and any other address through the proxy."""
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        server.files, server.login = {}, None
        server.entry = f"{address}:{server.server_address[1]}"
        server.url = f"http://{server.entry}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def basic_login(user, password):
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


def serve_wheel(index, downloads):
    name, about = "sums-1.0-py3-none-any.whl", "sums-1.0.dist-info"
    wheel = downloads.files[f"/{name}"] = _zip(
        {
            "sums.py": _PYTHON,
            f"{about}/METADATA": "Metadata-Version: 2.1\nName: sums\nVersion: 1.0\n",
            f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{about}/RECORD": "",
        }
    )
    link = f'<a href="{downloads.url}/{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>'
    index.files["/simple/sums/"] = f"<!DOCTYPE html><html><body>{link}</body></html>".encode()


def serve_node_package(index, downloads):
    manifest = {"name": "sums", "version": "1.0.0"}
    packed = _tar({"package/package.json": json.dumps(manifest), "package/index.js": _JAVASCRIPT})
    _publish(index, downloads, manifest, packed)


def serve_installed_node_package(index, folder):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=0) as archive:
        archive.add(folder, "package")
    manifest = json.loads((folder / "package.json").read_text())
    _publish(index, index, {**manifest, "optionalDependencies": {}}, packed.getvalue())


def _publish(index, downloads, manifest, packed):
    name, version = manifest["name"], manifest["version"]
    path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
    downloads.files[path] = packed
    dist = {
        "tarball": downloads.url + path,
        "integrity": f"sha512-{base64.b64encode(hashlib.sha512(packed).digest()).decode()}",
        "shasum": hashlib.sha1(packed).hexdigest(),
    }
    listing = {
        "name": name,
        "dist-tags": {"latest": version},
        "versions": {version: {**manifest, "dist": dist}},
        "time": dict.fromkeys((version, "modified"), "2020-01-01T00:00:00Z"),
    }
    index.files[f"/{name}"] = json.dumps(listing).encode()


def serve_go_module(index):
    module, version = "module sums.test/sums\n", "/sums.test/sums/@v/v1.0.0"
    files = {"sums.test/sums@v1.0.0/go.mod": module, "sums.test/sums@v1.0.0/sums.go": _GO}
    index.files[f"{version}.info"] = b'{"Version": "v1.0.0"}'
    index.files |= {f"{version}.mod": module.encode(), f"{version}.zip": _zip(files)}


def serve_crate(index, downloads):
    manifest = '[package]\nname = "sums"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = _tar({"sums-1.0.0/Cargo.toml": manifest, "sums-1.0.0/src/lib.rs": _RUST})
    downloads.files["/sums/1.0.0/download"] = crate
    listing = {"name": "sums", "vers": "1.0.0", "deps": [], "features": {}}
    index.files["/su/ms/sums"] = json.dumps({**listing, "cksum": hashlib.sha256(crate).hexdigest()}).encode()
    index.files["/config.json"] = json.dumps({"dl": downloads.url}).encode()


def _zip(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def _tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()
