"""Keep users' text as text in LaTeX, Markdown and spreadsheets."""

import re
import unicodedata

LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\, a bare [ or * would be read as an option
    "*": "{*}",
    "\N{MINUS SIGN}": "$-$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
}
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho"
GREEK += " varsigma sigma tau upsilon phi chi psi omega"
LATEX |= {chr(0x3B1 + at): rf"$\{name}$" for at, name in enumerate(GREEK.split()) if name != "o"}
DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")


def latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in " ".join(text.split()))


def macro_name(*words: str) -> str:
    """Letters only, as TeX demands: ("demo", "top_5") gives DemoTopFive."""
    text = unicodedata.normalize("NFKD", " ".join(words))
    text = "".join(c if c.isascii() or not c.isalpha() else f" U{ord(c)} " for c in text)
    text = "".join(c for c in text if not unicodedata.combining(c))
    pieces = re.findall(r"[A-Za-z]+|[0-9]", text)
    return "".join(DIGITS[int(p)] if p.isdigit() else p[0].upper() + p[1:] for p in pieces)


def markdown(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", " ".join(text.split()))
    text = re.sub(r"^([-+=])", r"\\\1", re.sub(r"^(\d+)([.)] )", r"\1\\\2", text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def spreadsheet(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if not isinstance(value, str) or re.fullmatch(
        r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?%?", value
    ):
        return value
    return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
