"""Locks, on a file system that has no flock."""

import errno
import fcntl
import os
import signal

import pytest

from phyloacc_gpu.common import files
from phyloacc_gpu.common.errors import InputError
from tests.support.runs import in_child

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_lock_holds_while_its_job_lives_and_no_longer(tmp_path, monkeypatch, code):
    def no_flock(*_):
        raise OSError(code, os.strerror(code))

    def hold_until_killed():
        with files.locked(lock):
            os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(files, "LEASE_SECONDS", 0.6)
    lock = tmp_path / "job.lock"
    in_child(hold_until_killed).join()
    lease = lock.with_name("job.lock.lease")
    lease.write_text(lease.read_text().replace("host=", "host=another-"))  # whose processes cannot be seen from here
    with files.locked(lock, "still held"):
        child = in_child(pytest.raises, InputError, files.locked(lock, "in use").__enter__)
        child.join()
    assert child.exitcode == 0
