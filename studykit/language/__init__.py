"""Pretrained language models and multiple-choice questions. Models need the `hf` extra."""

from studykit.language.models import Model, find_model
from studykit.language.questions import Question, read_questions
from studykit.language.tuning import tune

__all__ = ["Model", "Question", "find_model", "read_questions", "tune"]
