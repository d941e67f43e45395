"""The worker process that embeds R. It is run by path and imports only rpy2, since NumPy can keep R from loading.

Its arguments are the file descriptor of a socket, then the paths of the R scripts to source. Each message on the
socket is its length in 8 bytes, then its payload.
"""

import socket
import sys

_LENGTH_PREFIX_BYTES = 8


def main() -> None:
    """Start R, and serve requests until the socket is closed."""
    from rpy2 import rinterface
    from rpy2.rinterface_lib import embedded

    file_descriptor, *script_paths = sys.argv[1:]
    embedded.set_initoptions(("parity", "--vanilla", "--quiet", "--no-echo"))
    rinterface.initr()
    for script_path in script_paths:
        rinterface.baseenv["source"](script_path, encoding="UTF-8")
    handle_request = rinterface.globalenv["handle_request"]
    connection = socket.socket(fileno=int(file_descriptor))
    connection.setblocking(True)
    reader = connection.makefile("rb")
    while request_size := int.from_bytes(reader.read(_LENGTH_PREFIX_BYTES)):
        request = rinterface.ByteSexpVector.from_memoryview(memoryview(reader.read(request_size)))
        response = handle_request(request)
        payload = response.memoryview()
        connection.sendall(payload.nbytes.to_bytes(_LENGTH_PREFIX_BYTES))
        connection.sendall(payload)
        del request, response, payload  # R can free them before the next request


if __name__ == "__main__":
    main()
