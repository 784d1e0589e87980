import pytest

from distbow import InputError
from distbow.locations import redact
from distbow.store.workspace import Workspace


@pytest.mark.parametrize(
    "text",
    [
        "see http://ann:hunter2@host:5000/x for more",
        "s3://KEY:hunter2/with/slashes@bucket/prefix",
        "s3:/KEY:hunter2@bucket",
        "postgresql://host/db?user=ann&password=hunter2",
    ],
)
def test_secrets_in_addresses_are_hidden(text):
    assert "hunter2" not in redact(text)


@pytest.mark.parametrize(
    "text", ["s3://bucket/icon@2x.png", "http://host:5000/a", "ann@host: why?"]
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_a_folder_with_a_cache_of_its_own_is_not_adopted(tmp_path):
    (tmp_path / "cache").mkdir()
    with pytest.raises(InputError, match="of its own"):
        Workspace(tmp_path).create()
