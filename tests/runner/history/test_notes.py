from tests.support.records import write_run


def test_a_note_lies_beside_its_run_until_that_is_pruned(outputs, command):
    run, _ = write_run(outputs, "t/v0001"), write_run(outputs, "t/v0002")
    before = {file: file.read_bytes() for file in run.path.iterdir()}

    assert command("note", "t/v0001", "größer,", "with\nwarm-up")[0] == 0
    assert {file: file.read_bytes() for file in run.path.iterdir()} == before
    assert command("show", "t/v0001", "--json")[1]["note"] == "größer, with\nwarm-up"
    assert "# größer, with warm-up" in command("ls")[1]
    assert "warm-up" in command("note", "t/v0001")[1]
    command("note", "t/v0002", "x")
    assert command("note", "t/v0002", "")[1] == "t/v0002 has no note.\n"
    assert command("note", "t/v0009", "x")[0] == 2
    command("prune", "t", "--yes")
    assert list((outputs / "t/.notes").iterdir()) == []
