from zipfile import ZipFile

import pytest

from runner import Input, Refused


def test_only_a_changed_member_is_computed_again(resize, png, tmp_path):
    def run(dog):
        with ZipFile(tmp_path / "pets.zip", "w") as archive:
            archive.writestr("cat/a.png", png(10))
            archive.writestr("dog/b.png", png(dog))
        record, samples = resize(f"zip://{tmp_path}/pets.zip", {"shards.max_samples": 1})
        return samples, record.units["computed"], record.units["reused"]

    assert run(dog=20) == ([(10, 0), (20, 1)], 2, 0)
    assert run(dog=20) == ([(10, 0), (20, 1)], 0, 2)
    assert run(dog=30) == ([(10, 0), (30, 1)], 1, 1)


def test_a_file_that_is_no_zip_is_refused(tmp_path):
    (tmp_path / "notes.zip").write_text("notes")
    with pytest.raises(Refused, match="not a zip file"):
        Input(f"zip://{tmp_path}/notes.zip").files()
