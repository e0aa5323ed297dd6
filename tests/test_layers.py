"""The source's layers: what may import what."""

import ast
from graphlib import TopologicalSorter

import pytest

# What each package of `core` may import, besides itself, the modules beside the packages, and `io`,
# which alone touches files.
LAYERS = {
    "image": (),
    "mesh": ("image",),
    "shape": ("mesh",),
    "tissue": ("image",),
    "phantom": ("image", "mesh", "shape", "tissue"),
    "report": ("image", "mesh", "shape", "tissue"),
    "io": ("image", "mesh", "shape", "tissue"),
    "workflows": ("image", "mesh", "shape", "tissue", "report"),
}
FILE_CALLS = {
    *("open", "read_text", "read_bytes", "write_text", "write_bytes", "load", "loadtxt"),
    *("save", "savez", "savetxt", "fromfile", "tofile", "mkdir", "unlink", "read_csv", "to_csv"),
}


def layering_faults(package, source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            stem = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (stem + alias.name for alias in node.names):
                top, second, third, *_ = [*name.split("."), "", ""]
                upward = second != "core" or third in {*LAYERS} - {
                    package,
                    "io",
                    *LAYERS.get(package, ()),
                }
                if (
                    getattr(node, "level", 0)
                    or top in ("click", "tqdm")
                    or (top == "anamode" and upward and second != "__version__")
                ):
                    yield name
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func).rpartition(".")[2]
            in_memory = package == "report" and (
                called == "save" or "BytesIO(" in ast.unparse(node)
            )
            is_ours = ast.unparse(node.func) == "write_bytes"  # that of `io.outputs`
            touches_files = (
                called in FILE_CALLS and not is_ours and package not in ("io", "") and not in_memory
            )
            if touches_files or called in ("print", "exit") or (package and called == "fork"):
                yield called


def test_data_flows_one_way(root):
    for path in (root / "core").rglob("*.py"):
        package = [*path.relative_to(root / "core").parent.parts, ""][0]
        assert package in ("", *LAYERS)
        assert not list(layering_faults(package, path.read_text())), path


@pytest.mark.parametrize(
    "line",
    [
        "from anamode.core import report",
        "import anamode.cli.main",
        "from .. import report",
        "p.read_text()",
    ],
)
def test_the_layering_test_sees_what_it_should(line):
    assert list(layering_faults("shape", line))


def test_no_module_imports_itself_by_way_of_others(root):
    paths = [
        path.relative_to(root) for top in ("cli", "core") for path in root.glob(f"{top}/**/*.py")
    ]
    sources = {
        ".".join(("anamode", *path.with_suffix("").parts)).removesuffix(".__init__"): root / path
        for path in paths
    }
    imports = TopologicalSorter()
    for module, path in sources.items():
        for node in ast.walk(ast.parse(path.read_text())):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                inner = f"{node.module}.{alias.name}"
                imports.add(module, inner if inner in sources else node.module)
    assert "anamode.core.errors" in imports.static_order()  # which raises on a cycle
