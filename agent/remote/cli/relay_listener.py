"""The model relay's end inside a sandbox. It runs there from its source text, on Python 3.7 or later.

It listens on the sandbox's loopback, and passes each HTTP request to the host as a JSON line on its output.
The answer comes on its input: `{id, status, headers}`, any number of `{id, data}`, then `{id, end}`.
"""

import base64
import itertools
import json
import queue
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class Listener(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers: dict[int, queue.Queue[Any]] = {}
        self.numbers = itertools.count()
        self.writing = threading.Lock()

    def send_to_host(self, **message: Any) -> None:
        with self.writing:
            print(json.dumps(message), flush=True)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Listener

    def do_POST(self) -> None:
        if "Transfer-Encoding" in self.headers:
            self.send_error(411)
            return
        body = base64.b64encode(self.rfile.read(int(self.headers.get("Content-Length", 0)))).decode()
        number = next(self.server.numbers)
        answers = self.server.answers[number] = queue.Queue()
        self.server.send_to_host(
            id=number, method=self.command, path=self.path, headers=dict(self.headers), body=body
        )
        try:
            self.answer(answers)
        except OSError:
            self.server.send_to_host(id=number, gone=True)
        finally:
            del self.server.answers[number]

    do_GET = do_POST

    def answer(self, answers: "queue.Queue[Any]") -> None:
        head = answers.get()
        self.send_response(head["status"])
        for name, value in {**head["headers"], "Transfer-Encoding": "chunked", "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        piece = answers.get()
        while "data" in piece:
            data = base64.b64decode(piece["data"])
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            piece = answers.get()
        if piece["end"] == "whole":  # a cut answer must look cut
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    listener = Listener()
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    listener.send_to_host(port=listener.server_address[1])
    for line in sys.stdin:
        message = json.loads(line)
        answers = listener.answers.get(message["id"])
        if answers:
            answers.put(message)


if __name__ == "__main__":
    main()
