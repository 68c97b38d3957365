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


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_name_that_is_taken_during_the_write_is_not_overwritten(
    tmp_path, monkeypatch, has_hard_links
):
    def refuse(*_):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr("pathlib.Path.hardlink_to", refuse)
    with atomic_write(tmp_path / "free", overwrite=False) as stream:
        stream.write(b"ours")
    with pytest.raises(FileExistsError), atomic_write(tmp_path / "taken", overwrite=False):
        (tmp_path / "taken").write_text("theirs")
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"free": "ours", "taken": "theirs"}
