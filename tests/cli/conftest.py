from pathlib import Path

import pytest

from support.cli import Folder, Sqb


@pytest.fixture
def sqb(capsys: pytest.CaptureFixture[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Sqb:
    """The command, run from the folder that `shop` and `local_shop` fill."""
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    return Sqb(capsys)


@pytest.fixture
def shop(sqb: Sqb, tmp_path: Path, warehouse_url: str) -> Folder:
    """raw.orders -> orders -> total, and raw.users -> people, on each engine."""
    return Folder(tmp_path / "shop", warehouse_url).create()


@pytest.fixture
def local_shop(sqb: Sqb, tmp_path: Path, duckdb_url: str) -> Folder:
    """The same project, for behaviour that no engine changes."""
    return Folder(tmp_path / "shop", duckdb_url).create()
