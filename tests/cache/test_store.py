import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from docgraph.cache.keys import Step, digest_texts
from docgraph.cache.store import Store

STEP = Step.of("thing", 1, size=3)


def write(folder):
    (folder / "value").write_text("whole")


def test_keys_cover_kind_version_and_inputs_but_not_their_order():
    others = [Step.of("other", 1, size=3), Step.of("thing", 2, size=3), Step.of("thing", 1, size=4)]
    assert len({step.key for step in [STEP, *others]}) == 4
    assert Step.of("thing", 1, a=1, b=2) == Step.of("thing", 1, b=2, a=1)
    assert digest_texts(["ab", "c"]) != digest_texts(["a", "bc"])


def test_racing_writers_build_once(tmp_path):
    builds = []

    def slow(folder):
        builds.append(folder)
        time.sleep(0.1)
        write(folder)

    with ThreadPoolExecutor(4) as pool:
        folders = list(pool.map(lambda _: Store(tmp_path).ensure(STEP, slow), range(4)))
    assert len(builds) == 1
    assert {(folder / "value").read_text() for folder in folders} == {"whole"}


def test_a_failed_build_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        Store(tmp_path).ensure(STEP, lambda folder: (write(folder), 1 / 0))
    assert not list(Store(tmp_path).entries())


def test_the_next_writer_takes_over_from_one_that_died(tmp_path):
    dying = (
        "import os, sys; from docgraph.cache.store import Step, Store; "
        "Store.open(sys.argv[1]).ensure(Step('thing', sys.argv[2]), lambda f: ((f / 'half').touch(), os._exit(9)))"
    )
    assert subprocess.run([sys.executable, "-c", dying, tmp_path, STEP.key]).returncode == 9
    assert not Store(tmp_path).has(STEP)
    assert {path.name for path in Store(tmp_path).ensure(STEP, write).iterdir()} == {"value", "manifest.json"}


@pytest.mark.parametrize(("file", "content"), [("value", "who"), ("value", "WHOLE"), ("manifest.json", "{")])
def test_a_damaged_step_is_built_again(file, content, tmp_path):
    store = Store(tmp_path)
    (store.ensure(STEP, write) / file).write_text(content)
    assert store.find(STEP) is None
    assert (store.ensure(STEP, write) / "value").read_text() == "whole"
