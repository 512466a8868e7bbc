"""A real Slurm cluster of one node, which listens on loopback only and keeps all its state in one folder."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import time

PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "sinfo", "squeue", "scancel", "scontrol", "srun")
SEARCHED = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])


def why_no_slurm():
    if absent := [name for name in PROGRAMS if not shutil.which(name, path=SEARCHED)]:
        return f"Slurm's {', '.join(absent)} not found"
    if os.geteuid() != 0:
        return "Slurm's node daemon needs root"
    # The daemons listen on the address of the host's name.
    with contextlib.suppress(OSError):
        if socket.gethostbyname(socket.gethostname()).startswith("127."):
            return None
    return "the host's name does not stand for a loopback address"


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _settings(folder):
    host, user = socket.gethostname().split(".")[0], getpass.getuser()
    controller_port, node_port = _free_ports(2)
    return {
        "ClusterName": "loopback",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": controller_port,
        "SlurmdPort": node_port,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": user,
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "MailProg": "/bin/true",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,sched_min_interval=0",
        "JobRequeue": 0,  # so that a job has to ask for it
        "KillWait": 5,
        "SlurmdParameters": "config_overrides",
        "GresTypes": "gpu",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000 Gres=gpu:2",
        "PartitionName": f"main Nodes={host} Default=YES\nPartitionName=gpus Nodes={host}",
    }


@contextlib.contextmanager
def loopback_slurm(folder):
    """Yields the environment in which Slurm's commands reach this cluster, and no other."""
    (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in _settings(folder).items()))
    for number in range(2):  # Slurm hands these out as GPUs
        (folder / f"gpu{number}").touch()
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("SLURM", "SBATCH"))}
    environment |= {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": SEARCHED}

    def ask(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip()

    with contextlib.ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
            stack.callback(daemon.terminate)

        ask("mungekey", "--create", f"--keyfile={folder}/munge.key")
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        # --force lets the socket lie in a folder that only this user can enter.
        start("munged", "--foreground", "--force", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items()))
        wait_for((folder / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle", f"Slurm, whose logs are in {folder}", 60)
        try:
            yield environment
        finally:
            ask("scancel", "--me", "--full", "--signal=KILL")
            ask("scancel", "--me")
            wait_for(lambda: not ask("squeue", "--noheader"), "the jobs to end")
