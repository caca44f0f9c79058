"""Give a kernel only the packages that a student has: the wheel's dependencies and ipykernel."""

import sys
from collections.abc import Container
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

STUDENT_REQUIREMENTS = ("hiermeans", "ipykernel")


def find_required_distributions(names: tuple[str, ...]) -> set[str]:
    """Return the canonical names of `names` and of all that they require, without extras."""
    found: set[str] = set()
    pending = list(names)
    while pending:
        if (name := canonicalize_name(pending.pop())) not in found:
            found.add(name)
            for requirement in map(Requirement, metadata.requires(name) or []):
                if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                    pending.append(requirement.name)
    return found


@cache
def format_import_guard() -> str:
    """Return a statement after which importing any other installed package fails."""
    allowed = find_required_distributions(STUDENT_REQUIREMENTS)
    blocked = [
        module
        for module, distributions in metadata.packages_distributions().items()
        if allowed.isdisjoint(map(canonicalize_name, distributions))
    ]
    # The kernel cannot import `tools`, so it runs this file by its path.
    return f"__import__('runpy').run_path({__file__!r})['hide_modules']({sorted(blocked)})"


def hide_modules(names: Container[str]) -> None:
    """Make this process treat the top-level modules `names` as not installed."""

    class FilteredFinder(PathFinder):
        @classmethod
        def find_spec(cls, fullname: str, *args: Any, **options: Any) -> ModuleSpec | None:
            return None if fullname in names else super().find_spec(fullname, *args, **options)

    sys.meta_path[sys.meta_path.index(PathFinder)] = FilteredFinder
