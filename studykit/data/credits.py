"""Whom to credit for each named data set, and its licence."""

from studykit.data import sites

CREDITS = sites.CREDITS | {
    "error_amplitudes": "EEG amplitudes and trait scores (Apache-2.0), collected by Balzus et al. "
    "(2022, doi:10.1016/j.nicl.2022.103113) and by Balzus, Jüres, Kathmann and Klawohn.",
    "genil": "GeniL (CC BY 4.0), by Davani et al. (2024), labelled by native speakers.",
    "instruction_tasks": "Instruction Induction (Apache-2.0), by Honovich, Shaham, Bowman and "
    "Levy (2022).",
    "spoken_digits": "The Free Spoken Digit Dataset (CC BY-SA 4.0), by Zohar Jackson and its "
    "contributors.",
}
