"""Writes a plugin that adds one part, as an editable install would leave it."""


def write_part(site, hook, name, source, attribute):
    """The package is named like the folder `site`. Returns the file of the part's module."""
    package = site.name
    (info := site / f"{package}-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[runner]\n{package} = {package}\n")
    answer = {name: f"{package}_part:{attribute}"}
    (site / f"{package}.py").write_text(
        f"from runner import hookimpl\n@hookimpl\ndef {hook}():\n    return {answer}\n"
    )
    (file := site / f"{package}_part.py").write_text(source)
    return file
