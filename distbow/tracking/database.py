"""The workspace's MLflow database."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from distbow.store.workspace import Workspace

_ARTIFACTS = "mlflow-artifacts"


def tracking_uri(workspace: Workspace) -> str:
    return _uri(workspace.local / "mlflow.db")


def artifact_root(workspace: Workspace) -> str:
    return (workspace.local / _ARTIFACTS).as_uri()


def tracking_lock(workspace: Workspace) -> FileLock:
    """Held while creating the database or adding runs, so that two jobs never add the same."""
    return FileLock(workspace.local / "mlflow.lock")


def prepare_database(workspace: Workspace) -> None:
    database = workspace.local / "mlflow.db"
    workspace.local.mkdir(parents=True, exist_ok=True)
    with tracking_lock(workspace):
        if not database.exists():
            _create(database)
        _follow_move(database, artifact_root(workspace))


@contextmanager
def one_transaction(client: Any) -> Iterator[None]:
    """MLflow commits several times a run, and each commit to SQLite waits for the disk."""
    from mlflow.store.db.utils import _get_managed_session_maker
    from sqlalchemy.orm import sessionmaker

    store = client._tracking_client.store
    usual = store.ManagedSessionMaker
    with store.engine.begin() as connection:
        store.ManagedSessionMaker = _get_managed_session_maker(sessionmaker(connection), "sqlite")
        try:
            yield
        finally:
            store.ManagedSessionMaker = usual


def latest_experiment(workspace: Workspace) -> int:
    """The one that last got a run. Asking MLflow would take seconds of imports."""
    query = "SELECT experiment_id FROM runs WHERE deleted_time IS NULL ORDER BY start_time DESC"
    with closing(sqlite3.connect(workspace.local / "mlflow.db", timeout=30)) as connection:
        return int((connection.execute(query).fetchone() or [0])[0])


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def _create(database: Path) -> None:
    """Migrate aside and then rename: quick, as nothing waits for the disk, and never half done."""
    import sqlalchemy
    from mlflow.store.db.utils import _initialize_tables

    def skip_waiting(connection: Any, _: Any) -> None:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")

    with tempfile.TemporaryDirectory(dir=database.parent, suffix=".partial") as folder:
        draft = Path(folder) / database.name
        engine = sqlalchemy.create_engine(_uri(draft))
        sqlalchemy.event.listen(engine, "connect", skip_waiting)
        _initialize_tables(engine)
        engine.dispose()
        draft.replace(database)


def _follow_move(database: Path, root: str) -> None:
    """MLflow stores absolute artifact paths, which a moved or copied workspace must not keep."""
    marker = f"/{_ARTIFACTS}/"
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        found = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        roots = {uri.rpartition(marker)[0] + marker for (uri,) in found if marker in uri}
        for old in roots - {f"{root}/"}:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                connection.execute(update, (old, f"{root}/"))
