"""bare_root.py ROOT SCRIPT: runs SCRIPT with ROOT as its root, with no network and no privilege."""

import ctypes
import os
import subprocess
import sys

PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL = 47, 4

if os.getpid() != 1:
    namespaces = ["--map-current-user", "--keep-caps", "--mount", "--net", "--pid", "--kill-child"]
    os.execvp("unshare", ["unshare", *namespaces, sys.executable, *sys.argv])

os.chdir(sys.argv[1])
for folder in ("dev", "proc", "tmp", "home"):
    os.makedirs(folder, exist_ok=True)
subprocess.run(["mount", "-t", "proc", "proc", "proc"], check=True)
for device in ("dev/null", "dev/urandom"):
    os.close(os.open(device, os.O_CREAT))
    subprocess.run(["mount", "--bind", f"/{device}", device], check=True)
os.chroot(".")
assert ctypes.CDLL(None).prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) == 0
variables = {"PATH": "/bin", "HOME": "/home", "KOSA8_ACCEL": "tcg"}
os.execve("/bin/sh", ["sh", "-exc", sys.argv[2]], variables)
