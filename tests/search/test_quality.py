"""Tuning for conversations must not cost a software project its answers."""

from statistics import mean

from nested_memory.search.recall import relevant
from scripts.harness import samples


def test_questions_about_a_software_project_are_answered(crowd, hits):
    project = samples.software("shop", "questions")
    crowd(memory["content"] for memory in project.memories)
    recalls = [
        question.recall([hit.memory.seq - 1 for hit in hits(question.text, limit=3)])
        for question in project.questions
    ]
    assert mean(recalls) >= 0.85


def test_its_prompts_recall_the_right_notes_and_unrelated_ones_nothing(ctx, crowd):
    project = samples.software("shop", "prompts")
    crowd(memory["content"] for memory in project.memories)
    told = {
        prompt: [memory.seq - 1 for memory in relevant(ctx, prompt.text)[:3]]
        for prompt in project.questions
    }
    assert [prompt.text for prompt, found in told.items() if found and not prompt.evidence] == []
    assert mean(prompt.recall(found) for prompt, found in told.items() if prompt.evidence) >= 0.85
