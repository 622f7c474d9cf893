"""The one atomic write."""

import io
import os

import pytest

from coquina.tables.target import write_atomically


def test_a_taken_name_is_replaced_only_on_request(tmp_path):
    path = tmp_path / "note"
    write_atomically(path, b"first", overwrite=False)

    with pytest.raises(FileExistsError):
        write_atomically(path, b"second", overwrite=False)
    assert path.read_bytes() == b"first"

    write_atomically(path, io.BytesIO(b"third"))
    assert path.read_bytes() == b"third"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_new_file_is_private_and_a_replaced_one_keeps_its_permissions(tmp_path):
    path = tmp_path / "note"
    write_atomically(path, b"first")
    assert path.stat().st_mode & 0o777 == 0o600

    path.chmod(0o664)
    write_atomically(path, b"second")
    assert path.stat().st_mode & 0o777 == 0o664
