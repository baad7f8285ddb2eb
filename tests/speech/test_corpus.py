import numpy as np
import pytest

from dimflow.common.errors import InputError
from dimflow.speech.audio import write_audio
from dimflow.speech.corpus import Utterance, read_corpus, write_corpus
from dimflow.speech.corpus.sphinx import read_sphinx
from dimflow.speech.corpus.splitting import split_by_speaker
from dimflow.speech.units import collect_units, load_units


def sphinx_corpus(folder, fileids, transcription, audio=("anna/u1.wav", "ben/u2.flac")):
    for name in audio:
        write_audio(folder / "wav" / name, np.zeros(800, np.float32), 16_000)
    (folder / "x.fileids").write_text(fileids)
    (folder / "x.transcription").write_text(transcription)
    return read_sphinx(folder / "x.fileids", folder / "x.transcription", folder / "wav")


def test_sphinx_markup_is_left_out(tmp_path):
    corpus = sphinx_corpus(tmp_path, "anna/u1\nben/u2\n", "NO (u2)\n<s> YES(2) <sil> ++COUGH++ GO </s> (u1)\n")
    assert corpus == [
        Utterance("u1", f"{tmp_path}/wav/anna/u1.wav", "YES GO", "anna"),
        Utterance("u2", f"{tmp_path}/wav/ben/u2.flac", "NO", "ben"),
    ]


def test_all_problems_of_a_sphinx_corpus_are_named_at_once(tmp_path):
    (tmp_path / "wav/ben").mkdir(parents=True)
    (tmp_path / "wav/ben/u4.wav").write_text("not audio")
    with pytest.raises(InputError) as error:
        sphinx_corpus(tmp_path, "anna/u1\nben/u2\nben/u3\nben/u4\n", "A (u1)\nB (u3)\nC (u4)\nD (u5)\nE\n")
    problems = str(error.value).replace(f"{tmp_path}/", "")
    assert problems.startswith("the corpus has 5 problems")
    assert 'x.fileids:2: "u2" has no transcript' in problems
    assert "x.fileids:3: the audio wav/ben/u3 is missing" in problems
    assert "x.fileids:4: wav/ben/u4.wav: cannot be read as audio" in problems
    assert 'x.transcription:4: the transcript "u5" has no audio' in problems
    assert "x.transcription:5: the line must end with the utterance's id" in problems


def test_an4_has_its_published_size(an4_folder):
    test = read_sphinx(
        an4_folder / "etc/an4_test.fileids", an4_folder / "etc/an4_test.transcription", an4_folder / "wav"
    )
    assert (len(test), len({each.speaker for each in test}), sum(len(each.words) for each in test)) == (130, 10, 773)


def test_a_corpus_moves_with_its_audio(tmp_path):
    def corpus(folder):
        return [Utterance("a", f"{folder}/a.wav", "größe", "s", 0.5, 1.5, 1), Utterance("b", "/else/b.wav", "", "s")]

    write_corpus(tmp_path / "old/corpus.jsonl", corpus(tmp_path / "old"))
    (tmp_path / "old").rename(tmp_path / "new")
    assert read_corpus(tmp_path / "new/corpus.jsonl") == corpus(tmp_path / "new")


def test_held_out_speakers_are_whole_and_independent_of_order():
    corpus = [Utterance(str(number), "a.wav", "", f"speaker{number % 7}") for number in range(28)]
    rest, held_out = split_by_speaker(corpus, 2)
    assert (len(rest), len(held_out)) == (20, 8)
    assert not {each.speaker for each in rest} & {each.speaker for each in held_out}
    assert split_by_speaker(corpus[::-1], 2)[1] == held_out[::-1]


@pytest.mark.parametrize(("kind", "size", "unseen"), [("word", 4, "go <unk>"), ("character", 5, "go <unk>o")])
def test_units_survive_saving_and_mark_what_is_unknown(tmp_path, kind, size, unseen):
    collect_units(kind, ["go on", "no  go"]).save(tmp_path / "units")
    units = load_units(tmp_path / "units")
    assert len(units) == size
    assert units.decode(units.encode("no go on")) == "no go on"
    assert units.decode(units.encode("go so")) == unseen
