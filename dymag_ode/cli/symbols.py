"""Spell out the symbols that a console's encoding lacks, as Windows' cp1252 does."""

import codecs
import io
import sys
import unicodedata

_HANDLER = "dymag-ode"
_SPELLINGS = {
    "′": "'",
    "″": "''",
    "−": "-",
    "–": "-",
    "·": "*",
    "±": "+/-",
    "²": "^2",
    "…": "...",
    "≥": ">=",
    "Σ": "sum",
}
_SPELLINGS |= {"ᵢ": "_i", "ⱼ": "_j", "λ": "lambda"}


def _spelt(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    usual = name.split()[-1].lower() if "α" <= character <= "ω" else ascii(character)[1:-1]
    return _SPELLINGS.get(character, usual), error.start + 1


def spell_out_symbols() -> None:
    """Print a symbol that the console lacks in ASCII, and any other such character as its escape."""
    codecs.register_error(_HANDLER, _spelt)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)
