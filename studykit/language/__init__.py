"""Pretrained language models, and files of questions, tasks and texts. Models need `hf`."""

from studykit.language.blinding import read_answers, read_ratings, write_rating_sheet
from studykit.language.generation import generate
from studykit.language.models import Model, find_model
from studykit.language.questions import Question, read_questions
from studykit.language.tasks import read_tasks
from studykit.language.texts import read_texts
from studykit.language.tuning import tune

__all__ = [
    "Model",
    "Question",
    "find_model",
    "generate",
    "read_answers",
    "read_questions",
    "read_ratings",
    "read_tasks",
    "read_texts",
    "tune",
    "write_rating_sheet",
]
