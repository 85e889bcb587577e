from runner.testing import check_task


def test_it_conforms():
    check_task("word_count")


def test_it_counts_words_whatever_their_case(run_task, tmp_path):
    (tmp_path / "text.txt").write_text("A rose is a Rose")
    record = run_task("word_count", {"data.in": tmp_path / "text.txt", "min_length": 2})
    assert record.metrics == {"words": 3}
    assert (record.path / "counts.csv").read_text().split() == ["word,count", "rose,2", "is,1"]
