"""The examples in the README and under docs/, as they are written there."""

import json
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from docgraph.cli.arguments import make_parser
from docgraph.cli.common import overrides
from docgraph.cli.main import main
from docgraph.report.terms import manual_page
from docgraph.settings import build_settings
from docgraph.settings.presets import model_layers
from tests.commands import Project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language=""):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [text for kind, text in found if kind == language]


def lines(page):
    return [line for block in blocks(page) for line in block.replace("\\\n", "").splitlines()]


def commands(page):
    """The words after `docgraph`, in every line that isn't a synopsis."""
    pattern = r"(?:^|\| |memory )(?:docgraph |python tune/run_(?=sweep))([^|>]*)"
    found = (re.search(pattern, line) for line in lines(page) if "[--" not in line)
    return [shlex.split(match[1].replace("sweep.py", "sweep"), comments=True) for match in found if match]


@pytest.fixture(scope="module")
def desk(tmp_path_factory, documents):
    """A working folder with the files that the examples name, and a tiny stand-in for each benchmark."""
    folder, labels = tmp_path_factory.mktemp("docs"), [label for (label,) in documents.labels]
    halves = [text.partition(" ")[::2] for text in documents.texts]
    tickets = pd.DataFrame(halves, columns=["subject", "body"]).assign(queue=labels)
    tickets.to_csv(folder / "tickets.csv", index=False)
    tickets[["subject", "body"]].to_csv(folder / "new.csv", index=False)
    plain = pd.DataFrame({"text": documents.texts, "label": labels})
    plain[:120].to_csv(folder / "train.csv", index=False)
    plain[120:].to_csv(folder / "test.csv", index=False)
    for name, twin in (("questions.csv", "train.csv"), ("checked.csv", "test.csv")):
        (folder / name).symlink_to(twin)
    (folder / "data" / "corpus").mkdir(parents=True)
    for name in ("20ng", "R8", "R52", "ohsumed", "mr"):
        parts = random.Random(0).choices(["train", "test"], [3, 1], k=len(labels))
        rows = (
            f"{row}\t{part}\t{label}\n" for row, (part, label) in enumerate(zip(parts, labels, strict=True))
        )
        (folder / "data" / f"{name}.txt").write_text("".join(rows))
        (folder / "data" / "corpus" / f"{name}.txt").write_text("\n".join(documents.texts))
    (folder / "tune").symlink_to(ROOT / "tune")
    return Project(folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_sweep_is_planned_and_every_other_command_accepted(page, desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    monkeypatch.setenv("DOCGRAPH_DATA", "data")
    spaces = [desk.folder / f"space-{number}.yaml" for number in range(len(blocks(page, "yaml")))]
    for path, text in zip(spaces, blocks(page, "yaml"), strict=True):
        path.write_text(text)
    for words in commands(page) + [["sweep", "--space", str(path)] for path in spaces]:
        words = [word.replace("NAME", "r8").replace("s3://", "") for word in words]
        arguments, rest = make_parser().parse_known_args(words)
        if words[0] == "sweep":
            assert main([*words, "--dry-run"]) == 0, words
        elif words[0] == "k8s":
            like = {"-": str(ROOT / "k8s" / "overlays" / "gpu" / "rayjob.yaml")}
            assert main([like.get(word, word) for word in words if word != "--pipeline"]) == 0, words
        else:
            assert not rest, words
            if words[0] in ("train", "graph"):
                build_settings(*model_layers(arguments.preset, overrides(arguments)))


def test_from_a_csv_to_an_http_prediction(desk):
    page = "docs/prediction.md"
    for words in commands(page):
        desk.run(*words, here=True)
    labelled = pd.read_csv(desk.folder / "labelled.csv")
    assert (labelled["label"] == pd.read_csv(desk.folder / "tickets.csv")["queue"]).mean() > 0.7
    (folder,) = (desk.folder / "runs").iterdir()
    programs = [
        text for name in (page, "docs/report.md", "docs/plugins.md") for text in blocks(name, "python")
    ]
    program = "\n".join(programs).replace("FOLDER/DATA", f"{folder}/tickets").replace('"demo"', '"train.csv"')
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, **desk.how)
    assert (done.returncode, done.stderr) == (0, "")
    serve, curl = (next(line for line in lines(page) if word in line) for word in ("models serve", "curl"))
    with desk.server("env", *shlex.split(serve.removesuffix(" --port 5001"))) as (address, _):
        answer = subprocess.check_output(shlex.split(curl.replace("localhost:5001", address)))
    (prediction,) = json.loads(answer)["predictions"]
    assert {prediction[f"label_{rank}"] for rank in (1, 2, 3)} == {"sport", "food", "space"}


def test_the_plug_in_on_its_page_is_the_one_that_is_tested():
    for shown, file in zip(blocks("docs/plugins.md", "python"), ("graphsage", "residual_gcn"), strict=False):
        assert shown in (ROOT / "tune" / f"{file}.py").read_text()


def test_the_generated_pages_are_current(capsys):
    assert manual_page() + "\n" == (ROOT / "docs" / "terms.md").read_text(), "run `make docs`"
    assert main(["settings", "--markdown"]) == 0
    assert capsys.readouterr().out == (ROOT / "docs" / "settings.md").read_text(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text).lower().replace(" ", "-") for text in headings]
