import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from docgraph.corpus.benchmarks import BENCHMARKS, DataUnreachable, git_blob_id
from docgraph.corpus.documents import DataSource
from docgraph.corpus.sources import outline
from docgraph.errors import UserError

INDEX = b"0\ttrain\tearn\n1\ttest\tacq"
TEXTS = b" caf\xe9\x85 \r\nsecond\x0c\rpart\xa0"
DECODED = ["café\x85", "second\x0c\rpart\xa0"]


@pytest.fixture
def repository(write, tmp_path, monkeypatch):
    """A two-document R8 in TextGCN's layout."""
    write("repository/data/R8.txt", INDEX)
    write("repository/data/corpus/R8.txt", TEXTS)
    small = replace(BENCHMARKS["r8"], index_blob=git_blob_id(INDEX), texts_blob=git_blob_id(TEXTS))
    monkeypatch.setitem(BENCHMARKS, "r8", small)
    return tmp_path / "repository"


@pytest.fixture
def mirror(repository, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=repository)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DOCGRAPH_DATA", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_blob_ids_are_gits():
    assert git_blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_outlines_need_no_files():
    mr = outline(DataSource("MR", text_columns=("for another data set",)))
    assert (mr.name, mr.size) == ("mr", (10_662, 217_505, 2))
    assert mr.defaults == outline(DataSource("r8")).defaults | {
        "words.stop_words": "none",
        "words.min_count": 1,
    }


@pytest.mark.parametrize("level", ["", "data"])
def test_a_local_folder(level, repository, read, monkeypatch):
    monkeypatch.setenv("DOCGRAPH_DATA", str(repository / level))
    assert read("R8").texts == DECODED
    with pytest.raises(UserError, match=r"DOCGRAPH_DATA.*lacks data/mr\.txt"):
        read("mr")


@pytest.mark.parametrize("kind", ["zip", "xztar"])
def test_an_archive_is_unpacked_once(kind, repository, read, tmp_path, monkeypatch):
    archive = shutil.make_archive(str(tmp_path / "archive"), kind, tmp_path, repository.name)
    monkeypatch.setenv("DOCGRAPH_DATA", archive)
    assert read("r8").texts == DECODED
    monkeypatch.delattr(shutil, "unpack_archive")
    assert read("r8").texts == DECODED


@pytest.mark.parametrize("name", ["missing", "broken.tar.xz"])
def test_a_wrong_docgraph_data(name, write, read, tmp_path, monkeypatch):
    write("broken.tar.xz", "not an archive")
    monkeypatch.setenv("DOCGRAPH_DATA", str(tmp_path / name))
    with pytest.raises(UserError, match=f"DOCGRAPH_DATA is .*{name}"):
        read("r8")


def test_a_download_is_kept(mirror, repository, read):
    assert read("r8").texts == DECODED
    shutil.rmtree(repository)
    assert read("r8").texts == DECODED


def test_a_damaged_download_is_refused_and_not_kept(mirror, write, read, tmp_path):
    write("repository/data/corpus/R8.txt", TEXTS[:-1])
    with pytest.raises(UserError, match="isn't the published file"):
        read("r8")
    assert not list((tmp_path / "cache").rglob("corpus/*"))


def test_an_unreachable_download_names_the_remedies(mirror, read):
    with pytest.raises(DataUnreachable, match=r"data/corpus/mr\.txt.*404.*DOCGRAPH_DATA.*--data demo"):
        read("mr")


def test_a_server_that_never_answers_is_given_up(mirror, read, monkeypatch):
    mirror.shutdown()
    monkeypatch.setattr("docgraph.corpus.benchmarks.CONNECT_AND_READ_SECONDS", (0.1, 0.1))
    with pytest.raises(DataUnreachable, match="Timeout"):
        read("r8")


def test_the_real_benchmarks_have_their_published_sizes(shared_data, read, monkeypatch):
    monkeypatch.setenv("DOCGRAPH_DATA", str(shared_data / "textgcn.tar.xz"))
    test_sizes = {"20ng": 7_532, "r8": 2_189, "r52": 2_568, "ohsumed": 4_043, "mr": 3_554}
    for name, benchmark in BENCHMARKS.items():
        documents = read(name)
        assert len(set(documents.ids)) == len(documents.texts) == benchmark.documents
        assert len(set(documents.labels)) == benchmark.classes
        assert documents.parts.count("test") == test_sizes[name]
