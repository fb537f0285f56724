"""Public sets of labelled sentences, and of tasks with instructions."""

import json

import pandas as pd

from studykit.data.github import files_in, open_file
from studykit.errors import check_choice

OTHER_ANSWERS = ("possible_translations", "other_rhymes", "possible_outputs")


def genil(language: str = "en") -> pd.DataFrame:
    """Each `text` names a `group` and an `attribute`. Its `label` is 1 if it generalizes.

    Many of the sentences are offensive, and some repeat.
    """
    check_choice("language", language, ["en", "es", "fr"])
    rows = pd.read_csv(open_file("genil", f"{language}.csv"), keep_default_na=False)
    names = {"sentence": "text", "identity": "group", "generalizing": "label"}
    return rows.rename(columns=names)[["text", "group", "attribute", "label"]]


def instruction_tasks() -> pd.DataFrame:
    """21 tasks of 100 examples, with the columns of `language.read_tasks`."""
    rows = []
    for file in files_in("instruction_induction/execute"):
        wordings = json.load(open_file("instruction_induction/annotations", file))["annotations"]
        examples = json.load(open_file("instruction_induction/execute", file))["examples"]
        task = {"task": file.removesuffix(".json"), "instructions": tuple(wordings)}
        for example in examples.values():
            others = (text for key in OTHER_ANSWERS for text in example.get(key, ()))
            # A word is listed among its own rhymes.
            answers = [example["output"], *(text for text in others if text != example["input"])]
            rows.append(task | {"input": example["input"], "answers": (*dict.fromkeys(answers),)})
    return pd.DataFrame(rows)
