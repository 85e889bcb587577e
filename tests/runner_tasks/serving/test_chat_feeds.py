"""Conversations, batch files and traces, as people save them."""

import json
import random

import pytest

from runner import Input, Refused
from runner_tasks.serving.feeds import json_array
from runner_tasks.serving.feeds.reading import Reading
from runner_tasks.serving.feeds.samples import read_samples
from runner_tasks.serving.settings import Data


def talk(*turns):
    return {"id": "x", "conversations": [{"from": who, "value": what} for who, what in turns]}


TALKS = [
    talk(
        ("system", "s"), ("gpt", "cut"), ("human", "a"), ("gpt", "b"), ("Human", "c"), ("gpt", "d")
    ),
    talk(),
    talk(("user", "e"), ("user", "é")),
]
BATCH = {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": {"prompt": "a"}}
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n\r\n") + "\r\n \r\n",
}


def as_lines(objects):
    return "\n".join(map(json.dumps, objects))


@pytest.fixture
def read(tmp_path):
    def read(text, data=None, **reading):
        (path := tmp_path / "feed").write_bytes(text.encode())
        reading = Reading(typed=False, generates=True, **reading)
        return list(read_samples(Data(in_=Input(path), **data or {}), reading).samples)

    return read


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_each_kind_of_file_gives_its_requests(read, saved):
    for text in (json.dumps(TALKS), json.dumps(TALKS, indent=1), as_lines(TALKS)):
        said = [[one["content"] for one in turn["messages"]] for turn in read(saved(text))]
        assert said == [["s", "a"], ["s", "a", "b", "c"], ["e\n\né"]]
    assert read(saved(as_lines([BATCH] * 2))) == [{"prompt": "a"}] * 2
    stamps = [2.5, "3", "1970-01-01T01:00:04+01:00", "1970-01-01 00:00:05"]
    trace = read(saved(as_lines(BATCH | {"timestamp": one} for one in stamps)), timestamp_unit=1)
    assert ([one.timestamp for one in trace], trace[0]) == ([2.5, 3, 4, 5], {"prompt": "a"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\n[\n{"prompt": "a"},\n{"prompt":\n oops}]', "line 5: this is not JSON"),
        ('[\n{"prompt": "a"},\n', "line 3: .* cut short"),
        ('[{"prompt": "a"}]\n[{"prompt": "b"}]', "line 1: text follows"),
        ('[\n{"prompt": "a"},\n\n{"conversations": [3]}]', "line 4: a turn looks like"),
        (as_lines([BATCH, talk(("tool", "a"))]), "line 2: a turn is from 'tool'"),
        (as_lines([BATCH, BATCH | {"body": 3}]), 'line 2: the "body"'),
        (as_lines([BATCH, {"text": "a"}]), "line 2: a sample needs"),
        ('{"messages": [{"content": [{"url": {"file": "no.png"}}]}]}', "line 1: can't read"),
    ],
)
def test_a_file_that_cant_be_read_names_its_line(read, text, words):
    with pytest.raises(Refused, match=words):
        read(text)


@pytest.mark.parametrize("stamp", [None, "soon", True, "nan", [1]])
def test_a_trace_names_the_line_without_a_time(read, stamp):
    with pytest.raises(Refused, match=r"line 2: arrival=trace needs"):
        read(as_lines({"prompt": "a", "timestamp": one} for one in (0, stamp)), timestamp_unit=1)


def test_a_list_gives_its_items_wherever_the_reads_end(read, monkeypatch):
    generator = random.Random(0)
    for _ in range(100):
        monkeypatch.setattr(json_array, "_READ_CHARACTERS", generator.randrange(1, 30))
        texts = (
            "".join(generator.choices(']},"\\\n é', k=6)) for _ in range(generator.randint(1, 4))
        )
        items = [{"prompt": text} for text in texts]
        assert read(json.dumps(items, indent=generator.choice([None, 2]))) == items


def test_a_file_inside_messages_becomes_a_data_url(read, tmp_path):
    (tmp_path / "a.JPG").write_bytes(b"\xff\xd8\xff")
    (sample,) = read(json.dumps({"messages": [{"content": [{"url": {"file": "a.JPG"}}]}]}))
    assert sample == {"messages": [{"content": [{"url": "data:image/jpeg;base64,/9j/"}]}]}


def test_a_shared_start_and_then_a_new_word_come_before_all_that_a_model_reads(read):
    system, parts = {"content": "be brief"}, [{"image_url": "u"}, {"type": "text", "text": "what"}]
    lines = as_lines([{"messages": [system, {"content": "a"}]}, {"messages": [{"content": parts}]}])
    samples = read(lines, {"shared_words": 3}, fresh=True, prompts=4)
    first = [sample["messages"][0]["content"] for sample in samples]
    words = [(one if isinstance(one, str) else one[0]["text"]).split() for one in first]
    assert (len({tuple(one[:3]) for one in words}), len({one[3] for one in words})) == (1, 4)
    assert (words[0][4:], first[1][1:]) == (["be", "brief"], parts)


def test_prompts_that_a_truth_was_kept_for_stay_as_they_were_released():
    assert read_samples(Data(prompt_words=3)).samples[15] == {"prompt": "lalepuke long book"}
