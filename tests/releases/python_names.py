"""Prints the public names of the Python package, one a line, with their parameters."""

import importlib
import inspect
import pkgutil

import platoon


def as_literal(parameter):
    is_class = parameter.default is not parameter.empty and inspect.isclass(parameter.default)
    return parameter.default.__name__ if is_class else parameter.default


def describe(name, value):
    if not inspect.isfunction(value):
        return name
    parameters = [
        one.replace(annotation=one.empty, default=as_literal(one))
        for one in inspect.signature(value).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters)}"


def describe_class(name, cls):
    if issubclass(cls, Exception):
        yield from (f"{name} is caught as {base.__name__}" for base in cls.__mro__[1:-2])
        return
    # Only Platoon constructs the classes of this module.
    is_constructed = cls.__module__ != "platoon.collectives"
    for member, value in inspect.getmembers(cls):
        is_special = member.endswith("__") and inspect.isfunction(value)
        is_public = member[0] != "_" or (is_special and value.__module__.startswith("platoon"))
        if is_public and (member != "__init__" or is_constructed):
            yield describe(f"{name}.{member}", value)


def describe_package():
    # platoon.torch has no public names, and takes seconds to import.
    found = [module.name for module in pkgutil.walk_packages(platoon.__path__, "platoon.")]
    for module_name in ["platoon", *found]:
        if "._" in module_name or module_name == "platoon.torch":
            continue
        module = importlib.import_module(module_name)
        for public in module.__all__:
            name, value = f"{module_name}.{public}", getattr(module, public)
            yield describe(name, value)
            if inspect.isclass(value):
                yield from describe_class(name, value)
    yield from (f"platoon.Worker.{name}" for name in vars(platoon.Worker()) if name[0] != "_")


print(*sorted(set(describe_package())), sep="\n")
