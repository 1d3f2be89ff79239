"""Between the text of an expression and its tree, and the arguments that must be written out as constants."""

import ast
import re
from typing import Any

from formulaic.transforms import TRANSFORMS

from dsgt_mpi.sites.formulas import operators

CONTRAST = r"Treatment|Sum|Helmert|Diff|Poly|contr\.[A-Za-z]+"


def parse(text: str) -> ast.expr:
    """A name in backticks becomes a name that starts with one."""
    quoted = re.findall("`([^`]*)`", text)
    code = re.sub("`([^`]*)`", lambda match: f"_quoted_{quoted.index(match[1])}", text)
    tree = ast.parse(operators.respelled(code), mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id.startswith("_quoted_"):
            node.id = f"`{quoted[int(node.id.removeprefix('_quoted_'))]}"
    return tree


def unparse(tree: ast.expr) -> str:
    """Text that `parse` turns into this branch of its tree. The branch is spent."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id.startswith("`"):
            node.id += "`"
    return ast.unparse(tree)


def setting(node: ast.expr) -> Any:
    """A literal, or a contrast such as ``Treatment('b')`` or ``contr.sum``."""
    if isinstance(node, ast.Call) and re.fullmatch(CONTRAST, ast.unparse(node.func)):
        return setting(node.func)(*map(literal, node.args), **keywords_of(node))
    name = ast.unparse(node)
    return eval(name, {**TRANSFORMS, "__builtins__": {}}) if re.fullmatch(CONTRAST, name) else literal(node)


def literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} must be written out as numbers, quoted text or a [list]") from None


def keywords_of(call: ast.Call) -> dict[str, Any]:
    return {str(keyword.arg): literal(keyword.value) for keyword in call.keywords}
