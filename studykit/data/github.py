"""Public files at the commits of their makers' repositories."""

from io import BytesIO

from studykit.data.downloads import fetch
from studykit.data.github_checksums import CHECKSUMS

GITHUB = "https://raw.githubusercontent.com/"
INDUCTION = "orhonovich/instruction-induction/f7304ae0a35239c9819a08f93fd58426f6b4e4c1/data/"
FOLDERS = {  # in STUDYKIT_DATA, and on GitHub
    "error_negativity/go_nogo": "balzuslu/affective_error_evaluation_in_OCD/"
    "c0e9bf161c9b7d303265948ac9b1f8e5754eb932/data/",
    "error_negativity/flanker": "balzuslu/modulating_performance_monitoring_in_OCD/"
    "d3214c91aee54920bcd9221a2a37aaddc9f798e4/data/",
    "genil": "google-research-datasets/GeniL/bf3f11ff1191d3ee2081d1dc9b9adb77d0b23a76/dataset/",
    "instruction_induction/annotations": f"{INDUCTION}annotations/",
    "instruction_induction/execute": f"{INDUCTION}raw/execute/",
    "spoken_digits": "Jakobovski/free-spoken-digit-dataset/"
    "26eb9aaf76e81b692f806f9140c2d2777410d7a1/recordings/",
}


def files_in(folder: str) -> list[str]:
    names = (name.rpartition("/") for name in CHECKSUMS.split()[1::2])
    return [file for own, _, file in names if own == folder]


def open_file(folder: str, file: str) -> BytesIO:
    name, words = f"{folder}/{file}", CHECKSUMS.split()
    return BytesIO(fetch(name, words[words.index(name) - 1], [GITHUB + FOLDERS[folder]]))
