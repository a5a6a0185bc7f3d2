"""Cut text of any script into words, and choose a vocabulary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np

MOST_WORDS = 10_000  # for each column of text
_LAST_SCRIPT = 0x20000  # beyond this code point, no script has vowel signs
_HAN = "\u3400-\u9fff"
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
# Thai, Lao, Burmese, Khmer, kana and Han put no spaces between words: pairs of signs stand in.
_UNSPACED_PAIR = re.compile(
    f"(?=([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff{_HAN}]{{2}}))"
)


def words_of(text: str) -> set[str]:
    """Return a text's distinct words, in lower case and in one spelling of each accent."""
    text = unicodedata.normalize("NFKC", text).lower()
    patterns = _word(), _UNSPACED_PAIR, _HAN_CHARACTER
    return {word for pattern in patterns for word in pattern.findall(text)}


def vocabulary_of(texts: Iterable[set[str]], n_ids: int) -> np.ndarray:
    """Return the commonest of the words that two ids or more have, but not all."""
    counts = Counter(word for words in texts for word in words)
    shared = [word for word, count in counts.items() if 1 < count < n_ids]
    shared.sort(key=lambda word: (-counts[word], word))
    return np.array(sorted(shared[:MOST_WORDS]), dtype=object)


@cache
def _word() -> re.Pattern[str]:
    """Match two or more letters, digits or marks. Python's own \\w lacks the vowel signs."""
    signs = map(chr, range(_LAST_SCRIPT))
    marks = "".join(sign for sign in signs if unicodedata.category(sign).startswith("M"))
    return re.compile(f"[\\w{marks}]{{2,}}")
