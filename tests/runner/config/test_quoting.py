import random

import pytest
from omegaconf import OmegaConf

from runner import Refused
from runner.config.composer import Composer, ConfigFlags
from runner.config.quoting import overrides_from
from runner.plugins.registry import Plugins


@pytest.fixture
def composer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Composer.for_plugins(
        [Plugins.load().find(each) for each in ("shout", "score")], ConfigFlags()
    )


def composed(composer, key, *arguments, task="shout"):
    config = composer.session.compose(composer.overrides([f"task={task}", *arguments], sweep=False))
    value = OmegaConf.select(config, key)
    return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value


@pytest.mark.parametrize(
    "path",
    [
        "shards/{000..099}.tar",
        "{a,b}.tar",
        "year=2024/part (1)",
        "[raw] photos/#1",
        "~/fotos año/写真",
        "2024_01",
        "1.10",
        "true",
        "a,b",
        'Bob\'s "best"',
        "back\\slash\\",
        "http://host/a.tar?x=1&y=2",
        "pipe:cat a.tar | gzip -d",
    ],
)
def test_a_path_arrives_as_typed(composer, path):
    assert composed(composer, "data.in", f"data.in={path}") == path


@pytest.mark.parametrize("name", ["[a,b]", "null", "'q'", "${HOME}", "a\\${b}"])
def test_an_existing_path_is_that_path_whatever_it_looks_like(composer, tmp_path, name):
    (tmp_path / name).touch()
    assert composed(composer, "data.in", f"data.in={name}") == name


def test_any_file_name_arrives_as_typed(composer, tmp_path):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    generator, keys = random.Random(0), composer.keys
    for _ in range(300):
        name = "".join(generator.choices("a1 ,='\"\\${}[]()#~:é\t*", k=generator.randint(1, 8)))
        (tmp_path / name).touch()
        (override,) = overrides_from([f"data.in={name}"], keys, sweep=generator.random() < 0.5)
        value = OverridesParser.create().parse_override(override).value()
        assert OmegaConf.create({"value": value}).value == name


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["data.in=a0.tar", "data.in=a1.tar"], ["a0.tar", "a1.tar"]),
        (["data.in=[2024_01, b{1,2}.tar,'c,d']"], ["2024_01", "b{1,2}.tar", "c,d"]),
        (["data.in='a b'"], "a b"),
        (["data.in=${suffix}/{0..1}", "suffix=x"], "x/{0..1}"),
    ],
)
def test_lists_quotes_and_interpolation_keep_their_meaning(composer, arguments, expected):
    assert composed(composer, "data.in", *arguments) == expected


def test_entries_of_a_mapping_need_no_plus(composer):
    arguments = ["env={A: b}", "env.C=1,2 3"]
    assert composed(composer, "env", *arguments, task="score") == {"A": "b", "C": "1,2 3"}


def test_a_sweep_splits_only_at_commas_outside_brackets(composer):
    overrides = composer.overrides(["task=shout", "data.in=a{1,2}.tar,[b,c]"], sweep=True)
    assert overrides[1] == "data.in='a{1,2}.tar',['b','c']"


def test_a_value_split_by_the_shell_is_refused(composer):
    with pytest.raises(Refused, match="quote a value that has spaces"):
        composer.overrides(["task=shout", "data.in=my", "photos"], sweep=False)
