"""redact with a real model. Run by `.ci/full model`."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pytest

from tests.library.pipes import transformed
from tests.transforms import redaction_scores
from tests.transforms.chains import applied, cells

pytest.importorskip("transformers", reason="the extra ner is not installed")
if not os.environ.get("BEAM_XFORM_NER_MODEL"):
    pytest.skip("BEAM_XFORM_NER_MODEL names no model to download", allow_module_level=True)

MODEL = os.environ["BEAM_XFORM_NER_MODEL"]
REDACT = f"redact c model {MODEL}"
NOTE = "Wolfgang Przybylski's doctor at Siemens moved to Berlin."
REDACTED = "[PERSON]'s doctor at [ORGANISATION] moved to [PLACE]."


def redacted(*notes):
    return cells(applied([REDACT], pa.record_batch({"c": pa.array(notes, pa.string())})).batch)


@pytest.fixture
def folder(project):
    """The model's files, beside the job."""
    from huggingface_hub import hf_hub_download

    folder = project.write("data/t.csv", f"c\n{NOTE}\n").parent.with_name("ner")
    folder.mkdir()
    for name in ("config.json", "tokenizer_config.json", "vocab.txt", "model.safetensors"):
        (folder / name).symlink_to(hf_hub_download(MODEL, name))
    return folder


def reconfigure(folder, **keys):
    path = folder / "config.json"
    config = json.loads(path.read_text())
    path.unlink()
    path.write_text(json.dumps(config | keys))


def test_whole_names_go_and_the_rest_stays():
    assert redacted(NOTE, None, "", "😀 Ask John Smith: js@example.com", "i met john smith") == [
        REDACTED,
        None,
        "",
        "😀 Ask [PERSON]: [EMAIL]",
        "i met [PERSON]",
    ]


def test_a_text_longer_than_the_window():
    filler = "The wound is healing well and needs no further care. " * 14
    assert redacted(f"{filler}Then John Smith left. " * 8) == [f"{filler}Then [PERSON] left. " * 8]


def test_in_transform():
    assert transformed([{"c": NOTE}], REDACT) == [{"c": REDACTED}]


def test_a_folder_starts_from_the_job_and_no_text_is_logged(project, folder):
    process = project.job("redact c model ner").spawn("run", "--json", cwd=Path.home())
    said = process.communicate()[0]
    assert process.returncode == 0, said
    assert project.rows() == [{"c": REDACTED}]
    assert '"person": 1' in said
    assert "Przybylski" not in said


@pytest.mark.parametrize("lost", ["config.json", "vocab.txt", "model.safetensors"])
def test_an_incomplete_folder_stops_the_job(project, folder, lost):
    (folder / lost).unlink()
    assert project.job("redact c model ./ner").codes() == ["bad-model"]


@pytest.mark.parametrize("name", ["./missing", "not/a/name"])
def test_a_model_that_is_not_there_stops_the_job(project, folder, name):
    (finding,) = project.job(f"redact c model {name}").findings()
    assert finding["code"] == "bad-model"
    assert "\n" not in finding["message"]


def test_a_model_for_another_task_stops_the_job(project, folder):
    reconfigure(folder, id2label={n: f"LABEL_{n}" for n in range(9)})
    assert project.job("redact c model ner").codes() == ["bad-model"]


def test_code_that_comes_with_a_model_is_not_run(project, folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    reconfigure(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})
    assert project.job("redact c model ner").codes() == ["bad-model"]
    assert not (folder / "ran").exists()


def test_the_presidio_sentences(samples):
    sentences = redaction_scores.read(samples / "presidio/sentences.jsonl")
    shares = redaction_scores.shares_removed(REDACT, sentences)
    print(shares)
    assert shares["PERSON"] >= 0.90
    assert shares[redaction_scores.OTHER] < 0.02
