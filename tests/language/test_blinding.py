"""The sheet for blind ratings, from a file of answers to the ratings of each model."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from helpers import write

from studykit import InputError
from studykit.language import read_answers, read_ratings, write_rating_sheet


@pytest.fixture
def answers():
    rows = "".join(f"question {at},={at}+1,plain {at}\n" for at in range(60))
    write("answers.csv", f"Prompt,alpha,beta\n{rows}")
    return read_answers("answers.csv")


def opened():
    return pd.read_excel("sheet.xlsx", dtype=str, engine="calamine")


def filled(**changes):
    """As a rater who likes formulas, and sorts the rows, would save it."""
    sheet = opened().sort_values("answer")
    sheet["rating"] = sheet["answer"].str.startswith("=").map({True: "8,5", False: "3"})
    for column, value in changes.items():
        sheet.loc[sheet.index[0], column] = value
    sheet.to_csv("back.csv", sep=";", index=False)
    return "back.csv"


def test_the_sheet_hides_the_models_and_the_key_restores_them(answers):
    write_rating_sheet(answers, "sheet.xlsx")
    cells = [cell for row in openpyxl.load_workbook("sheet.xlsx").active for cell in row]
    assert not [x for x in cells if x.data_type == "f" or x.value in ("alpha", "beta")]
    is_alpha = opened()["answer"].str.startswith("=")
    assert 0 < is_alpha[::2].sum() < 60 and is_alpha.sum() == 60
    assert read_ratings(answers, "sheet.xlsx").isna().all(axis=None)
    ratings = read_ratings(answers, "sheet.xlsx", filled())
    assert (ratings["alpha"] == 8.5).all() and (ratings["beta"] == 3).all()
    assert read_ratings(answers, "sheet.xlsx", filled(rating="")).isna().sum().sum() == 1


def test_no_rating_is_lost_by_running_again(answers):
    key = write_rating_sheet(answers, sheet := Path("sheet.xlsx"))
    first = opened()
    sheet.unlink()
    write_rating_sheet(answers, sheet)
    assert opened().equals(first)
    sheet.write_bytes(b"rated")
    write_rating_sheet(answers, sheet)
    with pytest.raises(InputError, match="made from other answers"):
        write_rating_sheet(answers.replace("plain 3", "changed"), sheet)
    key.unlink()
    with pytest.raises(InputError, match="without its key"):
        write_rating_sheet(answers, sheet)
    assert sheet.read_bytes() == b"rated"


def test_a_rating_or_an_item_that_cannot_be_read_is_named(answers):
    write_rating_sheet(answers, "sheet.xlsx")
    with pytest.raises(InputError, match="row 2 has the rating '7/10'"):
        read_ratings(answers, "sheet.xlsx", filled(rating="7/10"))
    with pytest.raises(InputError, match="row 2 has the item 'item 99 A'"):
        read_ratings(answers, "sheet.xlsx", filled(item="item 99 A"))


def test_a_row_for_each_answer_reads_like_a_column_for_each_model(answers):
    long = answers.reset_index().melt("prompt", var_name="Model", value_name="Response")
    long.to_csv("long.csv", index=False)
    assert read_answers("long.csv").equals(answers)
    long[1:].to_csv("long.csv", index=False)
    with pytest.raises(InputError, match="one answer from each model"):
        read_answers("long.csv")
    write("three.csv", "prompt,a,b,c\n1,2,3,4\n")
    with pytest.raises(InputError, match="answers of two models"):
        read_answers("three.csv")
