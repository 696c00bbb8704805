"""A real server with `--http`, and plain HTTP requests to it."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from types import SimpleNamespace

from tests.processes import Server, free_address

MARKUP = '<img src=x onerror="window.ran=1">{a|b}</script>'
MARKUP_URL = "https://marked.example/<b>bold</b>?q='\"><script>window.ran=1</script>"
UNLISTED = "unlisted.example"


class Site(Server):
    def __init__(self, data_dir, *flags, **settings):
        self.http = free_address()
        super().__init__(data_dir, "--http", self.http, *flags, **settings)

    def request(self, method, path, body=None, headers=None, tls=None):
        connection = HTTPSConnection(self.http, context=tls) if tls else HTTPConnection(self.http)
        with closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            content = response.read()
        is_json = response.headers["content-type"] == "application/json"
        fields = json.loads(content) if is_json else None
        return SimpleNamespace(status=response.status, headers=response.headers, content=content, json=fields)

    def call(self, name, body=None, *, key="", headers=None, tls=None):
        """`body` is a message's fields, or the bytes to send."""
        usual = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        content = json.dumps(body) if isinstance(body, dict) else body
        return self.request("POST", f"/v1/{name}", content, usual | (headers or {}), tls)

    def make_keys(self):
        """An admin key for all datasets, and a read key for `default`."""
        admin = self.call("CreateKey", {"scope": "SCOPE_ADMIN"}).json["secret"]
        read = self.call("CreateKey", {"scope": "SCOPE_READ", "datasets": ["default"]}, key=admin)
        return {"admin": admin, "read": read.json["secret"]}
