"""Read the public retrieval sets as memories to import and questions to ask."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from nested_memory.model import Json
from scripts.harness.samples import Corpus, Question


def locomo(folder: Path) -> Iterator[Corpus]:
    """One memory for each turn. Category 5 has no answers, and is left out."""
    for path in sorted(folder.glob("*.json")):
        data = json.loads(path.read_text(encoding="utf-8"))
        memories: list[Json] = []
        positions = {}
        for session in filter(re.compile(r"session_\d+").fullmatch, data):
            at = datetime.strptime(data[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in data[session]:
                positions[turn["dia_id"]] = len(memories)
                photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
                memories.append(
                    {
                        "content": f"{turn['speaker']}: {turn['text']}{photo}",
                        "source": session,
                        "created_at": at.replace(tzinfo=UTC).isoformat(),
                    }
                )
        questions = []
        for each in data["qa"]:
            turns = re.findall(r"D\d+:\d+", " ".join(each.get("evidence", [])))
            evidence = frozenset(positions[turn] for turn in turns if turn in positions)
            if evidence and each["category"] != 5:
                questions.append(Question(each["question"], evidence))
        yield Corpus(path.stem, memories, questions)


def cmrc(path: Path) -> Corpus:
    """One memory for each sentence, and the questions whose answer stands inside one."""
    corpus = Corpus(path.stem, [], [])
    for article in json.loads(path.read_text(encoding="utf-8"))["data"]:
        for paragraph in article["paragraphs"]:
            sentences = list(re.finditer("[^。]*。|[^。]+", paragraph["context"]))
            for each in paragraph["qas"]:
                answer, start = str(each["answers"][0]["text"]), each["answers"][0]["answer_start"]
                evidence = frozenset(
                    len(corpus.memories) + position
                    for position, sentence in enumerate(sentences)
                    if sentence.start() <= start < sentence.end()
                    and sentence[0].startswith(answer, start - sentence.start())
                )
                if evidence and re.search(r"\w", each["question"]):
                    corpus.questions.append(Question(each["question"], evidence))
            corpus.memories.extend({"content": f"{article['title']}：{s[0]}"} for s in sentences)
    return corpus
