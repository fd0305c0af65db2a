from pathlib import Path

import pytest

from tests.helpers.classification_files import made_up_rows, write_task
from xlnet import InputError
from xlnet.tasks import classification
from xlnet.tasks.classification.builtin import TASKS, find_task

SPLITS = ("train", "dev", "test")


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("split", SPLITS)
def test_each_task_reads_its_layout_from_its_folder_or_the_parent(name, split, tmp_path):
    task = TASKS[name]
    examples = task.read(write_task(name, tmp_path), split)
    assert examples == task.read(str(tmp_path), split)
    is_blind = split == "test" and task.submission
    expected = [((*texts, None)[:2], None if is_blind else label) for texts, label in made_up_rows(name)]
    order = sorted if name == "imdb" else list
    assert order((example[:2], example.label) for example in examples) == order(expected)


@pytest.mark.parametrize(
    ("name", "folder", "counts"),
    [
        ("cola", "glue_data", (8551, 1043, 1)),
        ("sst-2", "glue_data", (67349, 872, 1821)),
        ("mrpc", "glue_data", (60, 60, 60)),
        ("sts-b", "glue_data", (5749, 1500, 1379)),
        ("qqp", "glue_data", (3000, 500, 1)),
        ("mnli_matched", "glue_data", (480, 5, 5)),
        ("mnli_mismatched", "glue_data", (480, 5, 5)),
        ("qnli", "glue_data", (320, 5463, 500)),
        ("rte", "glue_data", (2490, 277, 3000)),
        ("wnli", "glue_data", (635, 71, 1)),
        ("imdb", "aclImdb", (1000, 500, 500)),
        ("yelp2", "zhang", (6, 6, 6)),
        ("yelp5", "zhang", (6, 6, 6)),
        ("dbpedia", "zhang", (14, 5, 5)),
        ("ag_news", "zhang", (4, 7600, 7600)),
    ],
)
@pytest.mark.slow
def test_each_task_reads_its_published_data(shared, name, folder, counts):
    assert tuple(len(TASKS[name].read(str(shared / "data" / folder), split)) for split in SPLITS) == counts


@pytest.mark.parametrize("name", ["sst-2", "sts-b", "qnli", "rte", "mnli_matched"])
def test_a_glue_file_reads_the_same_as_a_users_own(shared, name):
    task, folder = TASKS[name], shared / "data/glue_data"
    examples = classification.read(folder / task.paths["dev"])
    assert examples.labels == task.labels
    assert [e[:3] for e in examples] == [e[:3] for e in task.read(str(folder), "dev")]


def test_yelp_text_is_unescaped_as_in_the_release(tmp_path):
    (tmp_path / "test.csv").write_text('"5","a \\""b\\"" """"c\\nd"\n')
    [example] = TASKS["yelp5"].read(str(tmp_path), "dev")
    assert (example.text, example.label) == ('a "b" "c\\nd', 4)


@pytest.mark.parametrize(
    ("alias", "name"),
    [("SST2", "sst-2"), ("MNLI-matched", "mnli_matched"), ("Yelp-5", "yelp5"), ("AG News", "ag_news")],
)
def test_tasks_go_by_their_usual_names(alias, name):
    assert find_task(alias).name == name


def test_an_unknown_task_lists_the_known():
    with pytest.raises(InputError, match=r"'snli'.*cola, sst-2"):
        find_task("snli")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("20\tshort", r"dev.tsv:22: .* 2 of 4 columns"),
        ("20\ta\tb\tmaybe", "dev.tsv:22: .*'maybe'"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, message, tmp_path):
    folder = write_task("rte", tmp_path)
    with Path(folder, "dev.tsv").open("a") as file:
        file.write(row)
    with pytest.raises(InputError, match=message):
        TASKS["rte"].read(folder, "dev")


def test_the_wrong_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"RTE.*`data_dir`"):
        TASKS["rte"].read(str(tmp_path), "dev")
    with pytest.raises(InputError, match="'sentence1'"):
        TASKS["rte"].read(write_task("sst-2", tmp_path), "dev")
