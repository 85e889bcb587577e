import json


def test_a_run_is_tracked_from_start_to_end(run_task, tmp_path):
    (text := tmp_path / "text.txt").write_text("three short words")
    run_task("word_count", {"data.in": text})
    lines = (tmp_path / "outputs" / "events.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [
        {"run": "word_count/v0001", "status": "running", "settings": {"data.in": str(text)}},
        {"run": "word_count/v0001", "status": "succeeded", "metrics": {"words": 3}},
    ]
