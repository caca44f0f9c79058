"""The package's imports run one way, as docs/contributing.md draws them."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import hiermeans as hm

PACKAGE_DIRECTORY = Path(hm.__file__).parent
# Each top-level module or subpackage may import these, and whatever they may import.
DEPENDENCIES = {
    "numerics": [],
    "likelihoods": ["numerics"],
    "models": ["likelihoods"],
    "priors": ["numerics"],
    "heterogeneity": ["numerics"],
    "posterior": ["models", "priors"],
    "checks": ["posterior"],
    "criteria": ["posterior"],
    "frequentist": ["posterior", "heterogeneity"],
    "characteristics": ["posterior"],
    "plots": ["checks", "criteria", "frequentist", "characteristics"],
    "approximation": ["likelihoods", "heterogeneity"],
    "effects": ["approximation"],
    "io": ["effects", "heterogeneity"],
    "report": ["plots", "io"],
    "book": ["plots"],
    "datasets": [],
    "validation": ["numerics"],
    "notes": [],
    "scales": [],
}
SHARED_MODULES = {"validation", "notes", "scales"}  # any module may import these


def compute_allowed_imports(component):
    direct = DEPENDENCIES[component]
    return {component, *SHARED_MODULES}.union(*map(compute_allowed_imports, direct))


def iter_imported_names(path):
    """Yield each imported dotted name, from functions, lazy imports and type checking too."""
    package = path.relative_to(PACKAGE_DIRECTORY.parent).parent.parts
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else ()
            for alias in node.names:
                yield ".".join(filter(None, [*parents, node.module, alias.name]))


def find_component(dotted_name):
    """Return the top-level module or subpackage that defines a name within hiermeans."""
    _, _, relative_name = dotted_name.partition(".")
    first_name = relative_name.partition(".")[0]
    if not first_name:
        return "hiermeans"  # the whole package, which no component may import
    if first_name in hm.__all__ and first_name not in DEPENDENCIES:
        return find_component(getattr(hm, first_name).__module__)
    return first_name


@pytest.fixture(scope="module")
def imports():
    """Each import within the package, as the file, its component and the imported component."""
    triples = set()
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        relative_path = path.relative_to(PACKAGE_DIRECTORY)
        importer = relative_path.with_suffix("").parts[0]
        for name in iter_imported_names(path):
            if importer != "__init__" and name.partition(".")[0] == "hiermeans":
                triples.add((str(relative_path), importer, find_component(name)))
    return triples


def test_every_import_follows_the_declared_dependencies(imports):
    assert ("criteria.py", "criteria", "posterior") in imports
    violations = [
        f"{file} imports {imported}"
        for file, importer, imported in sorted(imports)
        if imported not in compute_allowed_imports(importer)
    ]
    assert violations == []


def test_components_have_no_import_cycle(imports):
    sorter = TopologicalSorter()
    for _, importer, imported in imports:
        if importer != imported:
            sorter.add(importer, imported)
    order = list(sorter.static_order())  # raises CycleError
    assert order.index("numerics") < order.index("posterior") < order.index("report")
