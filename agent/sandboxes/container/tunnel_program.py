"""The tunnel's end inside a sandbox. It runs there from its source text, on Python 3.6 or later.

It listens on the loopback ports that its arguments name, and carries each connection over its standard input
and output. A frame is a kind, a connection's number, a length and that many bytes.
`tunnel.py` is the other end.
"""

import itertools
import queue
import signal
import socket
import struct
import sys
import threading

HEADER = struct.Struct(">cII")
READY, OPEN, DATA, TAKEN, END, CLOSE = b"R", b"O", b"D", b"T", b"E", b"C"
PIECE = 48 * 1024 - HEADER.size  # a whole frame fits one piece of the command stream
WINDOW = 8  # pieces of one connection that the other end has not yet taken
MAX_CONNECTIONS = 128


class Connection:
    def __init__(self, client: socket.socket) -> None:
        self.client = client
        self.incoming: "queue.Queue[tuple[bytes, bytes]]" = queue.Queue()  # noqa: UP037
        self.credit = threading.Semaphore(WINDOW)
        self.closed = False


class Tunnel:
    def __init__(self) -> None:
        self.connections: "dict[int, Connection]" = {}  # noqa: UP037
        self.numbers = itertools.count(1)
        self.room = threading.Semaphore(MAX_CONNECTIONS)
        self.writing = threading.Lock()

    def send(self, kind: bytes, number: int, data: bytes = b"") -> None:
        with self.writing:
            sys.stdout.buffer.write(HEADER.pack(kind, number, len(data)) + data)
            sys.stdout.buffer.flush()

    def accept(self, listener: socket.socket, port: int) -> None:
        while True:
            client = listener.accept()[0]
            self.room.acquire()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            number = next(self.numbers)
            self.connections[number] = connection = Connection(client)
            self.send(OPEN, number, b"%d" % port)
            threading.Thread(target=self.to_host, args=(number, connection), daemon=True).start()
            threading.Thread(target=self.to_client, args=(number, connection), daemon=True).start()

    def to_host(self, number: int, connection: Connection) -> None:
        try:
            while connection.credit.acquire() and not connection.closed:
                data = connection.client.recv(PIECE)
                self.send(DATA if data else END, number, data)
                if not data:
                    return
        except OSError:
            self.send(CLOSE, number)

    def to_client(self, number: int, connection: Connection) -> None:
        """Only the host's CLOSE ends a connection, so both ends count the same ones as open."""
        for kind, data in iter(connection.incoming.get, (CLOSE, b"")):
            try:
                if kind == END:
                    connection.client.shutdown(socket.SHUT_WR)
                else:
                    connection.client.sendall(data)
                    self.send(TAKEN, number)
            except OSError:
                self.send(CLOSE, number)
        del self.connections[number]
        connection.closed = True
        connection.credit.release()
        try:  # noqa: SIM105
            connection.client.shutdown(socket.SHUT_RDWR)  # wakes `to_host`
        except OSError:
            pass
        connection.client.close()
        self.room.release()

    def serve(self, ports: "list[int]") -> None:
        for port in ports:
            listener = socket.socket()
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
            listener.listen(1024)
            threading.Thread(target=self.accept, args=(listener, port), daemon=True).start()
        self.send(READY, 0)
        for header in iter(lambda: sys.stdin.buffer.read(HEADER.size), b""):
            kind, number, size = HEADER.unpack(header)
            data, connection = sys.stdin.buffer.read(size), self.connections.get(number)
            if connection and kind == TAKEN:
                connection.credit.release()
            elif connection:
                connection.incoming.put((kind, data))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # so that it outlives a `pkill python`
    threading.stack_size(256 * 1024)
    Tunnel().serve([int(word) for word in sys.argv[1:]])
