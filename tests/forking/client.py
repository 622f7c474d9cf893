"""Stands in for the forked program: lends its streams, passes on signals, and ends as it ends.

It uses the built-in modules behind `os`, `signal` and `socket`, which halves its own start.
"""

import _signal as signal
import _socket as socket
import marshal
import posix as os
import sys

server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.connect(sys.argv[1])
program = marshal.dumps((sys.argv[2:], os.environ, os.getcwd()))
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
server.sendmsg([program], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, streams)])
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda number, _: server.send(bytes([number])))
code = int(server.recv(16))
if code < 0:
    if -code != signal.SIGKILL:
        signal.signal(-code, signal.SIG_DFL)
    signal.raise_signal(-code)
os._exit(code)
