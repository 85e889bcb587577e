import psutil


def test_units_are_computed_on_dask_and_reused_by_any_engine(resize, png, tmp_path):
    for name, level in (("cat", 10), ("dog", 20)):
        (tmp_path / "pets" / name).mkdir(parents=True)
        (tmp_path / "pets" / name / "a.png").write_bytes(png(level))
    settings = {"engine": "dask", "workers": 1, "shards.max_samples": 1}

    first, samples = resize(tmp_path / "pets", settings)
    assert (samples, first.units["computed"]) == ([(10, 0), (20, 1)], 2)
    children = psutil.Process().children(recursive=True)
    assert not [each for each in children if "spawn_main" in " ".join(each.cmdline())]

    for engine in ("dask", "local"):
        again, same = resize(tmp_path / "pets", settings | {"engine": engine})
        assert (same, again.units["computed"], again.units["reused"]) == (samples, 0, 2)
