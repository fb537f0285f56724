"""Users' files of texts, and their folders of tasks."""

import json

import pytest
from helpers import write

from studykit import InputError
from studykit.language import read_tasks, read_texts


def test_texts_are_read_as_people_save_them():
    write(
        "t.csv", 'Review;Source;Label\n"fine,\n really";Yelp;Yes\nNA;;no\n=bad;Shop;N\nna;Shop;y\n'
    )
    with pytest.raises(InputError, match="has no group"):
        read_texts("t.csv")
    write(
        "t.csv",
        'Review;Source;Label\n"fine,\n really";Yelp;Yes\nNA;yelp ;no\n=bad;Shop;N\nna;Shop;y\n',
    )
    with pytest.warns(UserWarning) as said:
        rows = read_texts("t.csv")
    assert any("repeat an earlier one" in str(note.message) for note in said)
    assert rows["text"].tolist() == ["fine, really", "NA", "=bad"]
    assert rows["label"].tolist() == [1, 0, 0] and rows["group"].nunique() == 2


def test_a_label_of_other_words_needs_its_positive_one():
    write("t.csv", "post,forum,kind\none,a,Spam\ntwo,b,ham\nthree,b,eggs\n")
    options = dict(group="forum", label="kind")
    assert read_texts("t.csv", positive="spam", **options)["label"].tolist() == [1, 0, 0]
    assert "label" not in read_texts("t.csv", group="forum")
    for wrong, message in [
        (options, "Set `positive`"),
        (options | {"positive": "toast"}, "needs rows with the positive label"),
        ({}, "needs a column named group"),
        ({"group": "form"}, "Did you mean 'forum'"),
        ({"group": "post", "text": "post"}, "a column of its own"),
    ]:
        with pytest.raises(InputError, match=message):
            read_texts("t.csv", **wrong)


def test_each_layout_of_a_task():
    write("tasks/double.csv", "input,output\n007,14\n2.50,5\n")
    write("tasks/double.txt", "Double it\n\nTimes two\n")
    write(
        "tasks/say.csv", "Instruction,Question,Answer\nIn French,cat,chat\n,no,non\nIn Dutch,no,nee"
    )
    instances = [{"input": "big", "output": ["large", "huge"]}]
    write("tasks/like.json", json.dumps({"Definition": ["A synonym"], "Instances": instances}))
    write("tasks/README.txt", "Not a task.")
    assert read_tasks("tasks").values.tolist() == [
        ["double", ("Double it", "Times two"), "007", ("14",)],
        ["double", ("Double it", "Times two"), "2.50", ("5",)],
        ["like", ("A synonym",), "big", ("large", "huge")],
        ["say", ("In French",), "cat", ("chat",)],
        ["say", ("In French",), "no", ("non",)],
        ["say", ("In Dutch",), "no", ("nee",)],
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "input,output\n1,2\n", "a wording on each line of a.txt"),
        ("a.csv", "instruction,input,output\nAdd,1,2\nAdd,3,\n", "a.csv, row 3 has no output"),
        ("a.csv", "instruction,input,result\nAdd,1,2\n", "needs a column named output"),
        ("a.json", '{"Definition": ["Add"], "Instances": [{"input": "1"}]}', "an output in each"),
        ("a.png", "", "holds no table"),
    ],
)
def test_a_wrong_task_is_named(name, content, message):
    write(f"tasks/{name}", content)
    with pytest.raises(InputError, match=message):
        read_tasks("tasks")
