"""Finds people, places and organisations with a token-classification model."""

import os
import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from beam_xform.errors import JobError, invalid, missing_extra
from beam_xform.model.names import quote
from beam_xform.transforms.redaction.spans import Kind, Spans, Texts, Vector

_LABELS = {
    Kind.ORGANISATION: "ORG|COMPANY|HOSP",
    Kind.PLACE: "LOC|GPE|FAC|CITY|STREET|ADDRESS",
    Kind.PERSON: "PER(?!CENT)|NAME|PATIENT|STAFF",
}
"""What models call each kind. The first that matches counts."""
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
"""These hold neither code nor pickles."""
_ROWS = 1024
_LONGEST_WINDOW = 512
_BATCH_TOKENS = 2048
_WORD = re.compile(r"[^\W\d_](?:[\w\u0300-\u036f]|['\u2019-](?!s\b)(?=[^\W\d_]))*")
_using = threading.Lock()
"""A worker's threads share one model, and a tokenizer serves only one at a time."""


def locate(name: str, folder: str) -> str:
    """The absolute path of the model's folder, or else its name on Hugging Face."""
    path = os.path.abspath(os.path.join(folder, os.path.expanduser(name)))
    return path if os.path.isdir(path) or name.startswith((".", "/", "~")) else name


def check(location: str) -> None:
    with _using:
        _model(location)


def find(texts: Texts, location: str) -> Spans:
    spans = []
    for first in range(0, len(texts.values), _ROWS):
        values = texts.values[first : first + _ROWS].to_pylist()
        with _using:
            marks = _marks(values, _model(location))
        for at, text, kinds in zip(texts.bounds[first:], values, marks, strict=False):
            spans += [(at + start, at + end, kind) for start, end, kind in _names(text, kinds)]
    return Spans(*np.array(spans, np.int64).reshape(-1, 3).T)


def _marks(texts: list[str], model: "_Model") -> list[Vector]:
    """Models know a person by the capitals, so a text in one case is also read with them."""
    recased = {
        row: titled
        for row, text in enumerate(texts)
        if (text.islower() or text.isupper()) and len(titled := text.title()) == len(text)
    }
    marks = model.kinds_by_character([*texts, *recased.values()])
    for row, second in zip(recased, marks[len(texts) :], strict=True):
        marks[row][second == Kind.PERSON] = Kind.PERSON
    return marks[: len(texts)]


def _names(text: str, kinds: Vector) -> list[tuple[int, int, int]]:
    """The whole words of which the model has marked any part. Neighbours of one kind are joined."""
    names: list[tuple[int, int, int]] = []
    for word in _WORD.finditer(text) if kinds.any() else ():
        start, end = word.span()
        if marked := kinds[start:end][kinds[start:end] > 0].tolist():
            if names and names[-1][1:] == (start - 1, marked[0]) and text[start - 1] == " ":
                start = names.pop()[0]
            names.append((start, end, marked[0]))
    return names


class _Model:
    def __init__(self, folder: str) -> None:
        from transformers import AutoModelForTokenClassification, AutoTokenizer

        safely = {"local_files_only": True, "trust_remote_code": False}
        self.tokenizer = AutoTokenizer.from_pretrained(folder, **safely)
        self.network, loading = AutoModelForTokenClassification.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **safely
        )
        config = self.network.config
        self.kinds = np.array([_kind_of(config.id2label[n]) for n in range(config.num_labels)])
        # Transformers makes up the weights and the vocabulary that a folder lacks.
        has_words = len(self.tokenizer) > len(self.tokenizer.all_special_ids)
        self.is_fit = has_words and self.kinds.any() and not loading["missing_keys"]
        # RoBERTa keeps two of its positions for itself.
        positions = getattr(config, "max_position_embeddings", _LONGEST_WINDOW) - 2
        self.window = min(self.tokenizer.model_max_length, positions, _LONGEST_WINDOW)

    def kinds_by_character(self, texts: list[str]) -> list[Vector]:
        """For each character of each text, the kind of name that it is part of, or 0."""
        windows = self.tokenizer(
            texts,
            truncation=True,
            max_length=self.window,
            stride=self.window // 4,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        found = [np.zeros(len(text), np.uint8) for text in texts]
        for batch in _batches(list(map(len, windows["input_ids"]))):
            for window, kinds in zip(batch, self._kinds_by_token(windows, batch), strict=True):
                characters = found[windows["overflow_to_sample_mapping"][window]]
                # The kinds go on into the padding.
                for (start, end), kind in zip(
                    windows["offset_mapping"][window], kinds, strict=False
                ):
                    if kind:
                        characters[start:end] = kind
        return found

    def _kinds_by_token(self, windows: Any, batch: list[int]) -> Any:
        import torch

        tokens = [{"input_ids": windows["input_ids"][window]} for window in batch]
        inputs = self.tokenizer.pad(tokens, padding_side="right", return_tensors="pt")
        with torch.inference_mode():
            chances = self.network(**inputs).logits.float().softmax(-1).numpy() * (self.kinds > 0)
        # A token is a name if that is likelier than not, even where no one label is.
        return (self.kinds[chances.argmax(-1)] * (chances.sum(-1) > 0.5)).tolist()


def _batches(sizes: list[int]) -> Iterator[list[int]]:
    """The windows' numbers, with those of like size together so that little padding is needed."""
    waiting = sorted(range(len(sizes)), key=sizes.__getitem__)
    while waiting:
        count = _BATCH_TOKENS // max(sizes[waiting[-1]], 1)
        yield waiting[-count:]
        del waiting[-count:]


def _kind_of(label: str) -> int:
    return next((kind for kind, names in _LABELS.items() if re.search(names, label.upper())), 0)


@cache
def _model(location: str) -> _Model:
    try:
        import huggingface_hub
        import torch  # noqa: F401
        import transformers
    except ImportError:
        raise missing_extra("ner", "redact with a model") from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    folder = location
    if not os.path.isabs(location):
        try:
            folder = huggingface_hub.snapshot_download(location, allow_patterns=_FILES)
        except Exception:
            problem = "is not a folder, and could not be fetched from Hugging Face"
            raise _unusable(location, f"{problem}. Check the name and the network") from None
    if not os.path.isdir(folder):
        raise _unusable(location, "is not a folder. Check the path")
    try:
        model = _Model(folder)
    except Exception:  # Each of the libraries underneath has exceptions of its own.
        needs = "config.json, a tokenizer and safetensors weights, and no code of its own"
        raise _unusable(location, f"cannot be loaded. It must have {needs}") from None
    if not model.is_fit:
        problem = "is incomplete, or labels no people, places or organisations"
        raise _unusable(location, f"{problem}. Choose one for named entities")
    return model


def _unusable(location: str, problem: str) -> JobError:
    return invalid("bad-model", f"The model {quote(location)} {problem}.")
