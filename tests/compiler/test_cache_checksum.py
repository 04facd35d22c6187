"""The cache finds the code that its checksum covers by its place, so a move or a new import can leave some out."""

import ast
from importlib.util import find_spec
from pathlib import Path

import airflow_provider_sqb
from airflow_provider_sqb.compiler.cache import list_analysis_files

PACKAGE = Path(airflow_provider_sqb.__file__).parent


def list_imported_files(file):
    """Yield the package's files that a file imports from, inside functions too."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("airflow_provider_sqb."):
            yield Path(find_spec(node.module).origin)


def test_the_checksum_covers_the_code_that_computes_cached_answers():
    analyst = PACKAGE / "compiler" / "analyst.py"
    needed = {analyst, *list_imported_files(analyst)} - {PACKAGE / "compiler" / "cache.py"}
    assert needed - set(list_analysis_files()) == set()


def test_the_checksum_covers_all_that_analysis_and_the_readers_of_files_import():
    files = [*(PACKAGE / "analysis").rglob("*.py"), *(PACKAGE / "project").rglob("*.py")]
    needed = {imported for file in files for imported in list_imported_files(file)}
    assert needed - set(list_analysis_files()) == set()
