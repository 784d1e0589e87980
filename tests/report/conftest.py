import shutil

import pytest
from report.awkward import fill_workspace, write_images

from distbow.report.runs import load_results
from distbow.store.workspace import Workspace


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("awkward") / "images")


@pytest.fixture(scope="session")
def filled(tmp_path_factory, workspace_template, images, cluster):
    root = shutil.copytree(workspace_template, tmp_path_factory.mktemp("filled") / "workspace")
    return fill_workspace(root, images, cluster)


@pytest.fixture(scope="session")
def results(filled):
    return load_results(filled)


@pytest.fixture
def records_only(filled, tmp_path):
    """A copy of the records, without the cache, to damage."""
    copy = Workspace(tmp_path / "copy")
    copy.create()
    shutil.copytree(filled.root / "results", copy.root / "results")
    return copy
