"""A real ONNX model small enough to write by hand: it looks each word up in a table.

The `onnx` package would build it, but is large; the few protobuf fields are spelt out instead.
"""

import json
import struct

MEANINGS = [["[UNK]"], ["car", "automobile"], ["dog", "puppy"], ["rain", "storm"]]
_FLOAT, _INT64 = 1, 7


def write(folder):
    words = [word for group in MEANINGS for word in group]
    # An unknown word points nowhere much.
    table = [
        float(word in group) * (0.01 if word == "[UNK]" else 1)
        for word in words
        for group in MEANINGS
    ]
    weights = _message(
        (1, len(words)),
        (1, len(MEANINGS)),
        (2, _FLOAT),
        (8, b"table"),
        (9, struct.pack(f"<{len(table)}f", *table)),
    )
    lookup = _message((1, b"table"), (1, b"input_ids"), (2, b"states"), (4, b"Gather"))
    graph = _message(
        (1, lookup),
        (2, b"toy"),
        (5, weights),
        (11, _tensor(b"input_ids", _INT64)),
        (12, _tensor(b"states", _FLOAT)),
    )
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: number for number, word in enumerate(words)},
        },
    }
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(_message((1, 8), (7, graph), (8, _message((2, 13)))))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def _tensor(name, element_type):
    return _message((1, name), (2, _message((1, _message((1, element_type))))))


def _message(*fields):
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields
    )


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
