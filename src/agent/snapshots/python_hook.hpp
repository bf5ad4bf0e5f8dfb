#pragma once

// The sitecustomize.py that makes a job's Python import the private copy's code, where an editable
// install or the program itself names the real project. It comes first in PYTHONPATH.

#include <string_view>

namespace platoon::agent {

// Its value has the copy and then each of the real project's paths, one on a line.
inline constexpr const char* kPythonHookVariable = "_PLATOON_SNAPSHOT";

inline constexpr std::string_view kPythonHook = R"python(
"""Platoon: import the project's code from this job's snapshot."""

import os
import sys


def redirect_imports(copy, *projects):
    def in_copy(path):
        """A path that is ignored, and so is a link out of the copy, stays as it is."""
        if not isinstance(path, str):
            return path
        normal = os.path.normpath(path) + "/"
        for project in projects:
            if normal.startswith(project + "/") and not normal.startswith(copy + "/"):
                place = copy
                for part in normal[len(project) :].split("/"):
                    place = os.path.join(place, part) if part else place
                    if os.path.islink(place) and os.path.isabs(os.readlink(place)):
                        return path
                return place if os.path.exists(place) or os.path.exists(place + ".py") else path
        return path

    sys.path[:] = map(in_copy, sys.path)

    # Python has passed over the folder of an editable install if this host lacks the real project.
    for folder in [path for path in sys.path if str(path).endswith("-packages")]:
        try:
            for name in sorted(name for name in os.listdir(folder) if name.endswith(".pth")):
                with open(os.path.join(folder, name)) as file:
                    for path in map(str.rstrip, file):
                        if in_copy(path) != path and in_copy(path) not in sys.path:
                            sys.path.append(in_copy(path))
        except (OSError, ValueError):
            pass

    # The finders of setuptools would miss a module that has left the real project since.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            mapping = getattr(module, "MAPPING", {})
            mapping.update((package, in_copy(path)) for package, path in list(mapping.items()))
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(in_copy, paths)

    class SnapshotFinder:
        """Corrects what any other finder has found."""

        def find_spec(self, name, path=None, target=None):
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if not hasattr(finder, "find_spec"):
                    return None
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return self.corrected(spec)
            return None

        def move_to(self, other):
            """For a worker that --preload has forked from a process of another copy."""
            sys.meta_path.remove(self)
            redirect_imports(other, copy, *projects)

        def corrected(self, spec):
            if not spec.has_location:
                return spec
            found = spec.origin
            # A strict editable install is a tree of links to the project's files.
            if os.path.islink(found) and not found.startswith(copy + "/"):
                found = os.path.realpath(found)
            origin = in_copy(found)
            if origin == found:
                return spec
            from importlib.util import spec_from_file_location

            folders = spec.submodule_search_locations
            if folders is not None:
                folders = [in_copy(folder) for folder in folders]
            return spec_from_file_location(spec.name, origin, submodule_search_locations=folders)

    if sys.version_info[0] >= 3:
        # The finder needs this, and must not be asked for it.
        import importlib.util

        sys.meta_path.insert(0, SnapshotFinder())


def run_hidden_module():
    """This file has taken the place of the site's or the user's own."""
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if "_PLATOON_SNAPSHOT" in os.environ:
    redirect_imports(*os.environ["_PLATOON_SNAPSHOT"].split("\n"))
run_hidden_module()
)python";

}  // namespace platoon::agent
