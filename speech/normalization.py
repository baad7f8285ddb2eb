"""Making texts uniform, for training and for scoring."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from dimflow.common.errors import ConfigError
from dimflow.common.options import choose

_CASES: dict[str, Callable[[str], str]] = {"lower": str.lower, "upper": str.upper, "keep": str}
_TAG = re.compile(r"\[[^\[\]]*\]|<[^<>]*>|\+\+\S+?\+\+")
_APOSTROPHES = str.maketrans("\N{RIGHT SINGLE QUOTATION MARK}\N{MODIFIER LETTER APOSTROPHE}", "''")
# Thai and Lao, Myanmar, Khmer, kana, and Chinese characters.
SPACELESS_LETTER = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]"
)


@dataclass(frozen=True, kw_only=True)
class Normalization:
    """The steps run in this order, after Unicode's NFKC. An apostrophe within a word is no punctuation."""

    replacements: Sequence[tuple[str, str]] = ()  # regular expressions, and what takes their place
    remove_tags: bool = True  # [noise], <unk>, ++cough++
    remove_punctuation: bool = True
    case: Literal["lower", "upper", "keep"] = "lower"
    split_spaceless: bool = False  # Each character of a script without spaces becomes a word, as in a CER.

    def __post_init__(self) -> None:
        choose("case", self.case, _CASES)
        for pattern, replacement in self.replacements:
            try:
                re.sub(pattern, replacement, "")
            except re.error as error:
                raise ConfigError(f"cannot replace {pattern!r} with {replacement!r}: {error}") from None

    def __call__(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text).translate(_APOSTROPHES)
        for pattern, replacement in self.replacements:
            text = re.sub(pattern, replacement, text)
        if self.remove_tags:
            text = _TAG.sub(" ", text)
        if self.remove_punctuation:
            text = "".join(" " if unicodedata.category(sign)[0] == "P" and sign != "'" else sign for sign in text)
            text = " ".join(word.strip("'") for word in text.split())
        if self.split_spaceless:
            text = SPACELESS_LETTER.sub(r" \g<0> ", text)
        return " ".join(_CASES[self.case](text).split())
