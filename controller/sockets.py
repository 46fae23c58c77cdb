"""The ZeroMQ shell round controllers. One process can host many, each with a socket of its own."""

import contextlib
from collections.abc import Mapping

import zmq

from ..ps.access import Pass
from ..ps.settings import FaultSettings
from ..ps.sockets import configure
from ..support.errors import InputError, RisfleetError
from .controller import Controller

_POLL_MS = 200


def serve_controllers(controllers: Mapping[Controller, Pass], url: str, faults: FaultSettings) -> None:
    """Answer the server until it has stopped every controller. A lost connection is made again."""
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    context.max_sockets = len(controllers) + 16
    try:
        poller = zmq.Poller()
        running = {
            _connect(context, url, access, faults): controller for controller, access in controllers.items()
        }
        for socket in running:
            poller.register(socket, zmq.POLLIN)
        silent_s = 0.0
        while running:
            ready = poller.poll(_POLL_MS)
            silent_s = 0.0 if ready else silent_s + _POLL_MS / 1000
            for socket, _ in ready:
                controller = running[socket]
                if reply := controller.handle(socket.recv()):
                    # Without the connection the request is void; the server asks anew after a knock.
                    with contextlib.suppress(zmq.Again):
                        socket.send(reply, zmq.DONTWAIT)
                if controller.stop:
                    poller.unregister(socket)
                    del running[socket]
            if silent_s > faults.give_up_s:
                raise RisfleetError(
                    f"heard nothing from {url} for {faults.give_up_s:g} s; "
                    "check the address, the server and the keys"
                )
    finally:
        context.destroy(linger=0)


def _connect(
    context: "zmq.Context[zmq.Socket[bytes]]", url: str, access: Pass, faults: FaultSettings
) -> "zmq.Socket[bytes]":
    socket = context.socket(zmq.DEALER)
    configure(socket, faults.silence_s)
    # Together these open each new connection with an empty message, the knock, and nothing stale.
    socket.immediate = socket.probe_router = True
    socket.reconnect_ivl_max = 1000
    socket.ipv6 = "[" in url
    access.show(socket)
    try:
        socket.connect(url)
    except zmq.ZMQError as error:
        problem = zmq.strerror(error.errno or 0)
        raise InputError(f"cannot connect to {url}: {problem}; give a URL such as tcp://HOST:5555") from None
    return socket
