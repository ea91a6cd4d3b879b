"""A server for port 3000 of a sandbox, or a Unix socket. The first line of a connection says what it does."""

import socket, struct, sys, threading

name, address = sys.argv[1:]


def serve(connection):
    reader, writer = connection.makefile("rb"), connection.makefile("wb", buffering=0)
    order, _, argument = reader.readline().decode().strip().partition(" ")
    if order == "name":
        writer.write(name.encode())
    elif order == "echo":
        while data := reader.read1():
            connection.sendall(data)
    elif order == "send":
        connection.sendfile(open(argument, "rb"))
    elif order == "reset":
        writer.write(b"part")
        reader.read(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    elif order == "listen":
        writer.write(b"go on")
        connection.shutdown(socket.SHUT_WR)
        try:
            heard = str(len(reader.read()))
        except ConnectionError:
            heard = "reset"
        with open(argument, "w") as file:
            file.write(heard)
    elif order == "GET":
        while reader.readline().strip():
            pass
        writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(name)}\r\n\r\n{name}".encode())
    for end in reader, writer, connection:
        end.close()


if "/" in address:
    listener = socket.create_server(address, family=socket.AF_UNIX, backlog=1)
else:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, 3000), family=family, backlog=1024)
open("listening", "w").close()
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]]).start()
