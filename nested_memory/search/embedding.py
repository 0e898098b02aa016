"""A sentence-embedding model in ONNX form. Only this module needs the `semantic` extra."""

import heapq
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 256
_MAX_CHARACTERS = 4_000
_CJK = "[\u3000-\ud7a3]+"
_CJK_PROBES = (("猫", "狗"), ("데이터베이스", "애플리케이션"))


class Model:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # It runs beside the user's own work.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer)).compile()
        self._knows_cjk = any(self._tells_apart(*words) for words in _CJK_PROBES)

    def legible(self, text: str) -> str:
        """Drop from `text` what the model cannot read. To an English one, all Chinese is alike."""
        return text if self._knows_cjk else re.sub(_CJK, " ", text)

    def stored_form(self, text: str) -> bytes:
        """Quantise a vector to one byte for each dimension. A cosine ignores the scale."""
        vector = self._embed(text)
        return bytes(np.round(vector * 127 / np.abs(vector).max()).astype(np.int8).tobytes())

    def nearest(
        self, text: str, chunks: Iterable[tuple[list[int], bytes]], count: int
    ) -> list[tuple[float, int]]:
        """Return the cosines and keys of the stored vectors closest to `text`, best first."""
        wanted = self._embed(text)
        best: list[tuple[float, int]] = []
        for keys, stored in chunks:
            matrix = np.frombuffer(stored, np.int8).reshape(len(keys), -1).astype(np.float32)
            cosines = matrix @ wanted / np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
            best += [(float(cosines[at]), keys[at]) for at in np.argsort(cosines)[-count:]]
        return heapq.nlargest(count, best)

    def _tells_apart(self, word: str, other: str) -> bool:
        """Return whether the tokenizer knows the words, without splitting their characters."""
        ids = self._token_ids(word)
        own = len(ids) - len(self._token_ids(""))
        return ids != self._token_ids(other) and own <= len(word) + 1

    def _token_ids(self, text: str) -> list[int]:
        encoding = self._tokenizer.encode(
            text[:_MAX_CHARACTERS], padding=None, truncation=tokenizers.Truncation(_MAX_TOKENS)
        )
        return list(encoding.ids)

    def _embed(self, text: str) -> NDArray[np.float32]:
        """Return the mean of the token vectors, at unit length."""
        ids = np.array([self._token_ids(text)], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        taken = {each.name: inputs[each.name] for each in self._session.get_inputs()}
        vector = np.atleast_2d(self._session.run(None, taken)[0][0]).mean(axis=0)
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


def load(name: str, *, download: bool = False) -> Model:
    """Load the model in the folder `name`, or else the one of that name on Hugging Face."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or name.startswith("."):
            raise FileNotFoundError(f"there is no folder {folder}")
        folder = _from_hub(name, download)
    weights = _weights_in(folder)
    if not weights:
        raise FileNotFoundError(f"{folder} needs {_TOKENIZER} and one of {', '.join(_WEIGHTS)}")
    return _loaded(weights, folder / _TOKENIZER)


@lru_cache(maxsize=1)
def _loaded(weights: Path, tokenizer: Path) -> Model:
    return Model(weights, tokenizer)


def _weights_in(folder: Path) -> Path | None:
    found = [folder / name for name in _WEIGHTS if (folder / name).is_file()]
    return found[0] if found and (folder / _TOKENIZER).is_file() else None


def _from_hub(name: str, download: bool) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _TOKENIZER)
    if isinstance(cached, str) and _weights_in(Path(cached).parent):
        return Path(cached).parent
    if not download:
        raise FileNotFoundError("it is not downloaded yet, which the worker does")
    folder = Path(hf_hub_download(name, _TOKENIZER)).parent
    for weights in _WEIGHTS:
        try:
            hf_hub_download(name, weights)
        except errors.RemoteEntryNotFoundError:
            continue
        break
    return folder
