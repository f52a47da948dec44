"""Imports the product once, and then forks a `teardown` process for each request of forks.py.

It runs as a script, so that it imports nothing of the tests. Its argument is the number of a
socket. Each message there carries four descriptors: a connection for that one request, and the
command's three standard streams.
"""

import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
from importlib import import_module

import controller

# The product imports these only inside functions.
LIBRARIES = ("cryptography.fernet", "rich.console", "structlog", "uvloop", "yaml")


def serve(requests):
    """Returns only in a process that is to run a command. Ends when the socket is closed."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the system reaps the children
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # after Ctrl-C, pytest still needs its reports
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not message:
            os._exit(0)
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return supervise(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def supervise(connection, *streams):
    """Forks again, and returns in the child. The parent sends its pid, and then its exit status."""
    with open(connection, "rb", closefd=False) as reader:
        request = json.loads(reader.readline())
    if (pid := os.fork()) == 0:
        become(streams, **request)
        os.write(connection, b"%d\n" % os.getpid())
        os.close(connection)
        return
    try:
        for descriptor in streams:
            os.close(descriptor)
        os.write(connection, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def become(streams, arguments, env, cwd, process_group):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.setpgid(0, process_group)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    signal.signal(signal.SIGINT, signal.default_int_handler)


if __name__ == "__main__":
    own = [module.name for module in pkgutil.walk_packages(controller.__path__, "controller.")]
    own.remove("controller.__main__")
    for name in (*LIBRARIES, *own):
        import_module(name)
    gc.freeze()  # or a child's first collection would copy every page that it shares with us
    serve(socket.socket(fileno=int(sys.argv[1])))
    runpy.run_module("controller", run_name="__main__", alter_sys=True)
