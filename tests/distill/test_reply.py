"""The schema and the parser of a reply."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from nested_memory.distill import batches, checks, reply
from nested_memory.model import Memory
from nested_memory.providers.base import Reply


@pytest.mark.parametrize(
    ("given", "scope"),
    [
        ({}, "project"),
        ({"scope": ""}, "project"),
        ({"scope": None}, "project"),
        ({"scope": ["team"]}, "project"),
        ({"scope": " Global"}, "global"),
    ],
)
def test_a_memory_belongs_to_its_project_unless_it_says_global(given, scope):
    batch = batches.Batch(1, 2, [Memory(content="be brief", created_at=datetime.now(UTC))])
    data = {"memories": [{"text": "Answers are to be brief.", "sources": ["i1"], **given}]}
    assert [item.scope for item in checks.check(batch, Reply(data)).items] == [scope]


def test_the_schema_requires_every_field_and_has_no_references():
    proposal = reply.schema()["properties"]["memories"]["items"]
    assert proposal["required"] == list(reply.Proposal.model_fields)
    assert proposal["additionalProperties"] is False
    assert proposal["properties"]["importance"] == {"type": "number"}
    assert proposal["properties"]["scope"] == {"type": "string", "enum": ["project", "global"]}
    assert "$" not in str(reply.schema())


def test_importing_distillation_does_not_import_pydantic():
    program = "import sys, nested_memory.distill; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
