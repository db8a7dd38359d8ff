import errno

import pytest

from dymag_ode.cache import cache_key, is_cached, read_or_compute, write_cached

CONTENT = bytes(range(256)) * 5000  # more than is read at a time


def fetch(path, computed, write=lambda draft, content: draft.write_bytes(content)):
    return read_or_compute(path, lambda: computed.append(1) or CONTENT, lambda file: file.read_bytes(), write)


def fill_the_disk(draft, *_):
    draft.write_bytes(b"half")
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("file", ["result", "result.crc"])
@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-1], lambda old: b"!" + old[1:], lambda old: old[:-1] + b"!", None]
)
def test_a_result_is_computed_once_and_again_after_damage(tmp_path, file, damage):
    path, file, computed = tmp_path / "new" / "result", tmp_path / "new" / file, []
    assert fetch(path, computed) == fetch(path, computed) == CONTENT and len(computed) == 1
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert fetch(path, computed) == fetch(path, computed) == CONTENT and len(computed) == 2


def test_a_full_disk_fails_a_write_but_not_a_computation(tmp_path):
    with pytest.raises(OSError, match="No space"):
        write_cached(tmp_path / "result", fill_the_disk)
    assert fetch(tmp_path / "result", [], fill_the_disk) == CONTENT
    assert not is_cached(tmp_path / "result") and not list(tmp_path.iterdir())


def test_a_key_tells_its_inputs_apart_and_ignores_the_order_of_a_dict():
    inputs = [("ab", "c"), ("a", "bc"), (b"ab", b"c"), (b"a", b"bc"), (1,), ("1",), (["ab", "c"],)]
    assert len({cache_key(*each) for each in inputs}) == len(inputs)
    assert cache_key({"a": 1, "b": 2}) == cache_key({"b": 2, "a": 1})
