"""The digest of the source files that a kernel's machine code depends on.

Compiled code includes the functions that it calls and the constants that it reads, but Numba's
cache checks only the file that defines the kernel. Imports are read from the source text, so the
digest does not depend on which modules are loaded.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

import numba

_PACKAGE = __name__.partition(".")[0]
_COMPILER_MODULES = tuple(
    f"{_PACKAGE}._utils.{name}" for name in ("jit", "structs", "struct_types")
)
_FROM_IMPORT = re.compile(rf"^from ({_PACKAGE}[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def compute_source_digest(module_name: str) -> str:
    """Return a hash of the Numba version and of the modules in `find_dependencies`."""
    texts = [_SOURCES[name] for name in sorted(find_dependencies(module_name))]
    return hashlib.sha256("".join([numba.__version__, *texts]).encode()).hexdigest()[:16]


def find_dependencies(module_name: str) -> set[str]:
    """Return the modules whose source can change the kernels of `module_name`."""
    pending, dependencies = [module_name, *_COMPILER_MODULES], set()
    while pending:
        name = pending.pop()
        if name not in dependencies:
            dependencies.add(name)
            pending += _find_compiled_imports(name)
    return dependencies


@cache
def _find_compiled_imports(module_name: str) -> list[str]:
    """Return the imported modules that have compiled code or supply an upper-case constant."""
    imported = []
    for origin, name_list in _FROM_IMPORT.findall(_SOURCES[module_name]):
        for name in re.findall(r"\w+", name_list):
            target = f"{origin}.{name}" if f"{origin}.{name}" in _SOURCES else origin
            text = _SOURCES[target]
            has_compiled_code = any(f"from {module} import" in text for module in _COMPILER_MODULES)
            if has_compiled_code or name.isupper():
                imported.append(target)
    return imported


def _read_sources() -> dict[str, str]:
    """Return the source text of each module of the package, by module name."""
    package_directory, sources = Path(__file__).parents[1], {}
    for path in package_directory.rglob("*.py"):
        name = ".".join([_PACKAGE, *path.relative_to(package_directory).with_suffix("").parts])
        sources[name.removesuffix(".__init__")] = path.read_text(encoding="utf-8")
    return sources


# Read at import, so that a later edit or upgrade does not change the digest of the loaded code.
_SOURCES = _read_sources()
