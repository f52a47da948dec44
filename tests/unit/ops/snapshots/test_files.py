from controller.ops.snapshots import files


def test_a_deletion_opens_only_the_snapshots_that_may_be_of_its_target(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    files.default_directory().mkdir()
    own, other = files.new_path("Namespace team-a"), files.new_path("Namespace team-b")
    named_by_hand = own.with_name("before-the-upgrade.json.gz")
    for path in (own, other, named_by_hand):
        path.touch()

    assert dict(files.headers("Namespace team-a")).keys() == {own, named_by_hand}
    assert dict(files.headers()).keys() == {own, other, named_by_hand}
