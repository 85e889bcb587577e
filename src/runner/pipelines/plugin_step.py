"""A plugin's task as a step. It runs in a new process, which observes itself."""

from contextlib import suppress
from importlib import util
from pathlib import Path

from runner.modules import is_installed
from runner.observer import watcher
from runner.plugins.registry import Plugins
from runner.task.declaration import load_function
from runner.traces.observation import Accesses, Observation
from runner.traces.places import Places, project_root
from runner.traces.tracer import Tracer


def observe_plugin(name: str, outputs: Path, observe: bool) -> tuple[Plugins, Observation]:
    """Loads the task under observation. All that this thread does afterwards is muted."""
    places = Places(project_root("."), outputs, beside_runner=True)
    tracer = Tracer(places, is_in_process=True)
    accesses = Accesses.of_this_process(observe)
    watcher.note_loaded_modules()
    plugins = Plugins.load()
    with suppress(Exception):  # Running the step says what is wrong.
        task = plugins.find(name).task
        module = load_function(task.function).__module__
        load_function(task.check or task.function)
        spec = util.find_spec(module.partition(".")[0])
        # Its own package counts by content, as a new wheel may have the old one's version.
        places.count(filter(is_installed, (spec and spec.submodule_search_locations) or ()))
    watcher.note(watcher.MUTE)
    return plugins, Observation(tracer, accesses)
