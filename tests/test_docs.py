"""The examples in the docs. Those that would train for hours, or need a TPU, are parsed instead of run."""

import importlib
import json
import operator
import re
import shlex
import shutil
from unittest import mock

import pytest
import tensorflow as tf

from tests.helpers.classification_files import write_task
from tests.helpers.corpora import corpus
from tests.helpers.docs import PAGES, PATHS, ROOT, blocks
from tests.helpers.jobs import COMMANDS
from tests.helpers.models import TINY_SIZES
from tests.helpers.pretraining_runs import prepare_records
from tests.helpers.squad_files import write_squad
from tests.helpers.tagged_files import write_conll
from tests.helpers.trained_models import write_trained
from xlnet import defaults, main
from xlnet.tasks.finetuning import IMPORTED_CLASSES

PUBLISHED = "xlnet-base-cased"  # a local folder comes before the hub, so a tiny model takes this name
# The sections whose commands are run, by their headings. None is the whole page.
# Every `python` block is run too, and a `py` block is a fragment that isn't.
RUN_AS_WRITTEN = {
    "classification.md": ["Classification"],
    "pretraining.md": ["On your own domain", "From scratch"],
    "release.md": None,
    "serving.md": None,
    "squad.md": ["Question answering"],
    "tagging.md": None,
    "using.md": None,
}
# Pretraining Base would take days, and compiling takes longer than these runs.
SMALLER = {
    "XLNetConfig.base(records.tokenizer.vocab_size)": "XLNetConfig(n_token=200, **TINY_SIZES)",
    "train_steps=100_000": "train_steps=2",
    '"train_steps": 100': '"train_steps": 2',
    'model_dir="capitals"': 'model_dir="capitals", jit_compile=False',
    "strategy=tf.distribute.get_strategy()": "strategy=tf.distribute.get_strategy(), jit_compile=False",
    "batch_size=2048": "batch_size=4",
    'model_dir="reviews"': 'model_dir="reviews", jit_compile=False',
    'model_dir="out"': 'model_dir="out", jit_compile=False',
}
# The commands' runs are cut short, and their corpus has few words.
SHORTER = {"--train_steps": 2, "--num_train_epochs": 1, "--vocab_size": 200, "--n_layer": 1}


def commands(page, headings=None):
    """Each as the arguments of `xlnet`."""
    text = "".join(blocks(page, "sh", headings)).replace("\\\n", " ")
    lines = re.findall(r"^ *(?:xlnet |python run_(?=\w+\.py))(.*)", text, re.M)
    return [shlex.split(line.replace(".py ", " ", 1), comments=True) for line in lines]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    kinds = {PUBLISHED: "pretraining", "my_classifier": "classification", "my_reader": "squad"}
    for name, kind in kinds.items():
        write_trained(kind, folder / name)
    shutil.copy(folder / PUBLISHED / "spiece.model", folder)
    (folder / "texts.txt").write_text("The cat sat.\nThe dog ran off.\n")
    for name in ("train.csv", "dev.csv"):
        (folder / name).write_text(
            "text,label\n" + "".join(f"The cat sat {i}.,cat\nThe dog ran {i}.,dog\n" for i in range(20))
        )
    write_squad(folder / "questions.json")
    prepare_records(folder, documents=4)
    (folder / "reviews.csv").write_text(
        "id,text,label\n" + "".join(f"r{i},The cat sat {i}.,{'ab'[i % 2]}\n" for i in range(20))
    )
    write_conll(folder / "train.conll")
    write_task("sst-2", folder / "glue_data")
    (folder / "corpus").mkdir()
    (folder / "corpus/a.txt").write_text(corpus(100))
    (folder / "held_out.txt").write_text(corpus(4, seed=1))
    assert (
        main.run(
            ["convert", f"--input={folder}/{PUBLISHED}", f"--output={folder}/xlnet_cased", "--to=release"]
        )
        == 0
    )
    return folder


@pytest.fixture
def workplace(models, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(models, tmp_path / "work"))
    for name in ("FEWEST_STEPS", "FEWEST_PRETRAINING_STEPS", "EPOCHS"):
        monkeypatch.setattr(defaults, name, 1)
    with mock.patch.dict(IMPORTED_CLASSES, clear=True):  # other tests define a class Capitals too
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("page", [page for page in PAGES if page in RUN_AS_WRITTEN or blocks(page, "python")])
def test_the_examples_run(xlnet_command, page):
    for arguments in commands(page, RUN_AS_WRITTEN[page]) if page in RUN_AS_WRITTEN else ():
        shorter = [f"{flag}={value}" for flag, value in SHORTER.items() if f" {flag}=" in " ".join(arguments)]
        xlnet_command(*arguments, *shorter, *["--nojit_compile"] * (arguments[0] in COMMANDS))
    code = "\n".join(blocks(page, "python"))
    for large, small in SMALLER.items():
        code = code.replace(large, small)
    exec(compile(code, page, "exec"), names := {"__name__": "__main__", "TINY_SIZES": TINY_SIZES})
    if page == "python.md":
        assert [each.label for each in names["predictions"]] == ["cat", "dog"] * 20
    for folder, body in re.findall(r"--model_base_path=\"\$PWD/(\S+)\".*?--data '(.*?)'", PAGES[page], re.S):
        serve = tf.saved_model.load(f"{folder}/1").signatures["serving_default"]
        inputs = json.loads(body)["inputs"]
        assert len(serve(**{name: tf.constant(value) for name, value in inputs.items()})["label"]) == 2


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_every_command_parses(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("xlnet.files.check_scheme", lambda path: None)
    for name, *arguments in commands(page):
        importlib.import_module(f"xlnet.{main.COMMANDS[name][0]}").COMMAND.parse(arguments)


def test_the_examples_that_are_run_or_made_smaller_are_still_there():
    for page, headings in RUN_AS_WRITTEN.items():
        assert commands(page, headings), page
    code = "".join(block for page in PAGES for block in blocks(page, "python"))
    assert [large for large in SMALLER if large not in code] == []


def test_the_architecture_names_code_that_exists():
    page = PAGES["architecture.md"].replace("xlnet/cli/capitals.py", "")
    for path in re.findall(r"`((?:xlnet|modeling|data_utils|tests)/[\w/]+\.py)`", page):
        assert (ROOT / path).exists(), path
    steps = re.findall(r"^\| \d+ \| `(\S+)` \| `(\S+)\.py`", page, re.M)
    assert steps
    for name, path in steps:
        module = importlib.import_module("xlnet." + path.removeprefix("xlnet/").replace("/", "."))
        assert operator.attrgetter(name)(module)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = PATHS[page].parent
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = folder / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("command", main.COMMANDS)
def test_each_command_prints_its_help(xlnet_command, command):
    brief, full = (xlnet_command(command, flag).out for flag in ("--help", "--helpfull"))
    assert "\n  --" in brief
    assert full.count("\n  --") >= brief.count("\n  --")
