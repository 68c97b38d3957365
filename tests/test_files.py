import os
import stat

import pytest

from loe_serve.files import atomic_write


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "m.loe").write_text("old")
    path.chmod(mode)
    with atomic_write(path) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == mode
        stream.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    path, synced = tmp_path / "m.loe", []
    monkeypatch.setattr(os, "fsync", lambda at: synced.append((os.fstat(at).st_ino, path.exists())))
    with atomic_write(path) as stream:
        stream.write(b"new")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
