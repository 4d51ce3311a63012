"""Forbid isinstance and issubclass on a model's class outside robots/ and models/.

Elsewhere, code asks a member of the model or of its family. `make lint` runs this.
"""

import ast
import sys
from pathlib import Path

ALLOWED = ("models", "robots")


def last_name(node):
    """Return `Urdf` for the expressions `Urdf` and `urdf.Urdf`."""
    return getattr(node, "id", None) or getattr(node, "attr", None)


def model_classes(trees):
    """Return the names of the classes that derive from Model, and their aliases."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    bases = [(n.name, set(map(last_name, n.bases))) for n in nodes if isinstance(n, ast.ClassDef)]
    bases += [(n.asname, {n.name}) for n in nodes if isinstance(n, ast.alias) and n.asname]
    found = {"Model"}
    while new := {name for name, parents in bases if parents & found} - found:
        found |= new
    return found - {"Model"}


def tested_classes(node):
    """Return the names of the classes that a call, a comparison or a `case` tests for."""
    if isinstance(node, ast.Call) and last_name(node.func) in ("isinstance", "issubclass"):
        tested = node.args[1:]
    elif isinstance(node, ast.Compare) and last_name(getattr(node.left, "func", None)) == "type":
        tested = node.comparators
    else:
        tested = [node.cls] if isinstance(node, ast.MatchClass) else []
    return {last_name(part) for expression in tested for part in ast.walk(expression)}


def violations(package):
    """Yield one line for each such test in the package's folder."""
    trees = {path: ast.parse(path.read_bytes()) for path in sorted(package.rglob("*.py"))}
    models = model_classes(trees.values())
    for path, tree in trees.items():
        if path.relative_to(package).parts[0] not in ALLOWED:
            for node in ast.walk(tree):
                for name in sorted(tested_classes(node) & models):
                    yield f"{path}:{node.lineno}: tests for {name}. Ask the model or its family."


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path("robot_dynamics"))) or None)
