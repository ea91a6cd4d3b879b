"""The server behind the tunnels. A connection's first byte says whether to send, receive or echo."""

import socket, sys, threading

mebibytes, block = int(sys.argv[1]), bytes(1 << 20)


def serve(connection):
    with connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        order = connection.recv(1)
        if order == b"s":
            for _ in range(mebibytes):
                connection.sendall(block)
        elif order == b"r":
            while connection.recv(1 << 20):
                pass
            connection.sendall(b"!")
        else:
            while data := connection.recv(1 << 16):
                connection.sendall(data)


listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(listener.getsockname()[1], flush=True)
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]]).start()
