"""A program that runs a command as on a kernel built without Landlock.

Usage: no_landlock.py PROGRAM [ARGUMENT...]
"""

import ctypes
import errno
import os
import struct
import sys

CREATE_RULESET = 444
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL_WITH, ALLOW = 0x0005_0000, 0x7FFF_0000
STEPS = [
    (LOAD, 0, 0, 0),  # the number of the system call
    (IF_EQUAL, 0, 1, CREATE_RULESET),
    (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
    (RETURN, 0, 0, ALLOW),
]

if __name__ == "__main__":
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in STEPS))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_long(0)
    assert prctl(NO_NEW_PRIVS, ctypes.c_long(1), zero, zero, zero) == 0
    program = struct.pack("HP", len(STEPS), ctypes.addressof(code))
    assert prctl(SET_SECCOMP, ctypes.c_long(FILTER), program) == 0
    os.execv(sys.argv[1], sys.argv[1:])
