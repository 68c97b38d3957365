from benchmarks.drills_maintenance import maintain_beside_a_writer


def test_a_writer_commits_beside_every_maintenance_command(tmp_path):
    times = list(maintain_beside_a_writer(str(tmp_path / "audit.db"), 2000))
    assert len(times) == 5
    assert all(one.commits for one in times)
