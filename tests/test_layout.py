"""The package's import graph is acyclic and respects its layers."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import sklearn_bpd

PACKAGE_DIRECTORY = Path(sklearn_bpd.__file__).parent
# The keys are dotted module names without the prefix "sklearn_bpd.".
MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts): path
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}


def iterate_imports(module_name):
    """Yield the package's modules that `module_name` imports, even if only for annotations."""
    source = MODULE_PATHS[module_name].read_text(encoding="utf-8")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module_name} has a relative import"
            for alias in node.names:
                # The imported name is either a module or an attribute of its parent module.
                imported_name = f"{node.module}.{alias.name}".removeprefix("sklearn_bpd.")
                parent_name = imported_name.rpartition(".")[0]
                yield from {imported_name, parent_name} & MODULE_PATHS.keys()


def collect_imports(prefix):
    """Return the set of modules imported by the modules whose names start with `prefix`."""
    return {
        imported_name
        for module_name in MODULE_PATHS
        if module_name.startswith(prefix)
        for imported_name in iterate_imports(module_name)
    }


def truncate_name(module_name, depth):
    """Return the first `depth` parts of the dotted `module_name`, or all if `depth` is None."""
    return ".".join(module_name.split(".")[:depth])


@pytest.mark.parametrize("depth", [1, None], ids=["packages", "modules"])
def test_import_graph_is_acyclic(depth):
    graph = defaultdict(set)
    for module_name in MODULE_PATHS:
        importer = truncate_name(module_name, depth)
        dependencies = {truncate_name(name, depth) for name in iterate_imports(module_name)}
        graph[importer] |= dependencies - {importer}
    # static_order raises CycleError if there is a cycle.
    assert len(list(TopologicalSorter(graph).static_order())) > 10


def test_sampler_imports_only_the_interfaces_of_priors_and_likelihoods():
    model_imports = {name for name in collect_imports("_mcmc") if name.startswith("_model")}
    assert model_imports == {"_model.priors.interface", "_model.likelihoods.interface"}


def test_comparison_does_not_import_the_mixture_model():
    imported_packages = {truncate_name(name, 1) for name in collect_imports("_comparison.")}
    assert imported_packages == {"_comparison", "_input", "_utils"}


def test_package_has_at_most_six_top_level_modules():
    assert len(list(PACKAGE_DIRECTORY.glob("*.py"))) <= 6
