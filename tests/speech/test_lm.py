import gzip
import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimflow.common.errors import InputError
from dimflow.speech.corpus.reading import import_corpus
from dimflow.speech.lm.kneser_ney import train_ngram_model
from dimflow.speech.lm.ngram import NgramModel

ARPA = """\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\t<unk>
-0.5\ta\t-0.25
-0.7\tb

\\2-grams:
-0.1\t<s> a
-0.2\ta b

\\end\\
"""
TEXTS = st.lists(st.lists(st.sampled_from("abcd"), max_size=6).map(" ".join), min_size=1, max_size=30)


def load(folder, text):
    (folder / "lm").write_bytes(text if isinstance(text, bytes) else text.encode())
    return NgramModel.load(folder / "lm")


@pytest.mark.parametrize(
    "text",
    [
        ARPA,
        "Made in 1995.\nngram 1=9\n" + ARPA.replace("\t", "  ").replace("=", " = "),
        ARPA.replace("<unk>", "<UNK>").replace("\n", "\r\n"),
        ARPA.replace("-2\t<unk>\n", "").replace("1=5", "1=4").replace("-99", "-inf"),
        gzip.compress(ARPA.encode("utf-8-sig"), mtime=0),
    ],
    ids=["clean", "prose", "upper-case unknown", "no unknown", "gzip"],
)
def test_perplexity_backs_off_and_skips_unknown_words(tmp_path, text):
    result = load(tmp_path, text).perplexity(["a b", "<s> b a x </s>"])
    logs = [-0.1, -0.2, -1, -0.5 - 0.7, -0.5, -1]
    assert result.perplexity == pytest.approx(10 ** -(sum(logs) / len(logs)))
    assert (result.sentences, result.words, result.unknown_words) == (2, 5, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARPA[: ARPA.index("-0.2\ta")], r"ends before \\end\\"),
        (ARPA.replace("2=2", "2=3"), "3 2-grams are announced, but 2 follow"),
        (ARPA.replace("-0.7\tb", "x b").replace("a b", "a"), "(?s)lm:10: expected a log.*lm:14: expected a log"),
        ("a b c\n", "not an ARPA language model"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_any_damage_gives_a_model_or_a_message(tmp_path):
    @given(st.integers(0, len(ARPA)), st.integers(0, 9), st.sampled_from(["", "\n", " ", "nan", "9", "\\3-grams:\n"]))
    def check(start, length, junk):
        try:
            model = load(tmp_path, ARPA[:start] + junk + ARPA[start + length :])
        except InputError as error:
            assert str(tmp_path) in str(error)
        else:
            assert all(math.isfinite(each.probability + each.backoff) for each in model.ngrams.values())

    check()


def test_each_distribution_sums_to_one_after_saving(tmp_path):
    @settings(max_examples=40)
    @given(TEXTS, st.integers(1, 4))
    def check(texts, order):
        train_ngram_model(texts, order, vocabulary="abcz").save(tmp_path / "lm.gz")
        model = NgramModel.load(tmp_path / "lm.gz")
        words = [*"abcz", "<unk>", "</s>"]
        for history in [("<s>",), ("<s>", "a"), *itertools.product("az", ["b", "<unk>"], "ac")]:
            assert sum(10 ** model.log10_probability(word, history) for word in words) == pytest.approx(1, abs=1e-5)

    check()


def test_a_word_that_follows_few_others_gets_little_from_backing_off():
    model = train_ngram_model(["san francisco"] * 9 + ["my glasses", "your glasses", "his glasses"], 2)
    assert model.log10_probability("glasses", ["new"]) > model.log10_probability("francisco", ["new"])


def test_an4s_models(an4_folder):
    train = [each.text for each in import_corpus(an4_folder / "etc/an4_train.fileids")]
    uniform = NgramModel.load(an4_folder / "etc/an4.lm").perplexity(train[::10]).perplexity
    rest = [text for number, text in enumerate(train) if number % 10]
    unigram, bigram, trigram = (train_ngram_model(rest, n).perplexity(train[::10]).perplexity for n in (1, 2, 3))
    assert 100 < uniform < 110 and trigram < bigram < unigram < uniform / 2
