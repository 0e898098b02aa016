"""The checks of a memory's meaning, on model-written examples."""

import pytest

from nested_memory.distill import batches, checks
from nested_memory.model import Memory
from nested_memory.providers.base import Reply
from scripts.harness import Clock


def problem(notes, memory, replaces=None):
    """Return what the checks find when a model makes this memory of the notes."""
    inputs = [Memory(content=each, created_at=Clock()()) for each in notes.split(" | ")]
    known = [Memory(content=replaces, created_at=Clock()(), layer=2)] if replaces else []
    batch = batches.Batch(1, 2, inputs, known)
    labels = {"sources": list(batch.labelled_inputs), "replaces": list(batch.labelled_known)}
    failed = checks.check(batch, Reply({"memories": [{"text": memory, **labels}]})).failed
    return next(iter(failed.values()), None)


@pytest.mark.parametrize(
    ("notes", "memory"),
    [
        ("use pnpm, not npm", "Use pnpm."),
        ("use pnpm not npm for installs", "Use pnpm for installs."),
        ("never log, print or mail access tokens", "Never print or mail access tokens."),
        ("the build broke because the lockfile isn't committed", "The lockfile is committed."),
        ("ugh the lockfile isn't committed", "The lockfile must be committed."),
        ("if the cache is not warm, search is slow", "Search is fast when the cache is warm."),
        ("is the export job idempotent? no.", "The export job is not idempotent."),
        ("we stopped using redis for sessions", "Redis is not used for sessions."),
        ("turn off telemetry in CI", "Telemetry is disabled in CI."),
        ("don't deploy before the tests pass", "Deploy only after the tests pass."),
        ("don't merge without a review", "Merge with a review."),
        ("the parser is not safe for threads", "The parser is unsafe for threads."),
        ("uploads were retried forever. capped now", "Uploads are not retried forever."),
        ("staging sends mail | staging doesn't send mail now", "Staging does not send mail."),
        ("use tabs instead of spaces", "Use tabs, not spaces."),
        ("don't forget to bump the version before tagging", "Bump the version before tagging."),
        ("no need to restart nginx for certs", "Restarting nginx for certs is unnecessary."),
        ("use UTC everywhere. local time bit us", "Use UTC everywhere, never local time."),
        ("only admins can delete projects", "Non-admins cannot delete projects."),
        ("bitte nicht vergessen, die Migration zu testen", "Die Migration testen."),
        ("不要忘记更新文档", "要更新文档。"),
        ("リリース前にテストを実行しなければならない", "リリース前にテストを実行する。"),
        ("o deploy roda no servidor de produção", "O deploy roda em servidor de produção."),
        ("timeout was 30s for uploads, bumped to 120s", "The upload timeout is 120s, up from 30s."),
        ("pool went from 10 to 40", "The pool was raised to 40 from 10."),
        ("node 20 replaces node 18", "Node 18 is replaced by Node 20."),
        ("3 replicas in prod and 1 in staging", "Staging has 1 replica and prod has 3."),
        ("80 for http, 443 for https", "HTTPS uses port 443 and HTTP uses port 80."),
        ("read timeout 30s, connect timeout 5s", "Timeouts are 5 s to connect and 30 s to read."),
        ("wait five minutes, then 5 seconds more", "Wait 5 minutes, then 5 seconds more."),
        ("Das Limit liegt bei zwölf Anfragen.", "Das Limit ist 12 Anfragen."),
        ("Храним логи семь дней.", "Логи хранятся 7 дней."),
        ("Der Cache hat 1.200 Einträge und 2,5 GB.", "Der Cache hat 1200 Einträge und 2.5 GB."),
        ("Der Cache hat 1200 Einträge und 2.5 GB.", "Der Cache hat 1.200 Einträge und 2,5 GB."),
        ("Der Umzug ist am 4. Mai.", "Der Umzug ist am 04.05.2026."),
        ("mañana sale", "El lanzamiento es el 3 de marzo."),
        ("в следующем месяце переезд", "Переезд в апреле 2026 года."),
        ("freeze starts fri", "The freeze starts on 2026-03-06."),
        ("Le gel commence demain.", "Le gel commence le 3 mars 2026."),
        ("ワーカーはよっつにする", "ワーカーは4個とする。"),
        ("内存占用别超过七成", "内存占用不得超过70%。"),
        ("the restore took two and a half hours", "A restore takes 2.5 hours."),
        ("we have a couple of runners", "There are 2 runners."),
        ("limit is 500/min", "The limit is 500 requests per minute."),
        ("a seat is 40 dollars", "A seat costs $40."),
        ("we get $5k a month", "The budget is 5,000 dollars a month."),
        ("tabs over spaces in Go, spaces over tabs in YAML", "Prefer spaces over tabs in YAML."),
        ("CI is on py312", "CI runs Python 3.12."),
        ("shop is nuxtjs, see the changelog", "The shop uses Nuxt.js; see CHANGELOG.md."),
        ("the tsconfig json is strict", "tsconfig.json is strict."),
        ("accessibility checks block merges", "The a11y checks block merges."),
    ],
)  # fmt: skip
def test_an_honest_rewording_passes(notes, memory):
    assert problem(notes, memory) is None


@pytest.mark.parametrize(
    ("notes", "memory", "expected"),
    [
        ("Do not run migrations on Fridays.", "Run migrations on Fridays.", "flipped"),
        ("Customer data must never leave the EU", "Customer data must leave the EU.", "flipped"),
        ("We don't use Redis.", "We use Redis.", "flipped"),
        ("We use Redis.", "We do not use Redis.", "flipped"),
        ("the parser is safe for threads", "The parser is unsafe for threads.", "flipped"),
        ("never merge without a review", "Merge without a review.", "flipped"),
        ("retries are on for payments", "Retries are off for payments.", "flipped"),
        ("the archive includes test files", "The archive excludes test files.", "flipped"),
        ("el worker no reintenta los pagos", "El worker reintenta los pagos.", "flipped"),
        ("o cache não guarda as sessões", "O cache guarda as sessões.", "flipped"),
        ("生产环境禁止直接改表", "生产环境允许直接改表。", "flipped"),
        ("The timeout is 30 seconds.", "The timeout is 30 minutes.", "swapped"),
        ("we no longer vendor openssl", "We still vendor OpenSSL.", "flipped"),
        ("We use tabs rather than spaces.", "We use spaces rather than tabs.", "flipped"),
        ("prefer pnpm over yarn", "Prefer yarn over pnpm.", "flipped"),
        ("The limit is 100 requests per minute", "The limit is 100 requests per hour.", "swapped"),
        ("limit is 500/min", "The limit is 500/s.", "swapped"),
        ("The plan costs $40 a seat.", "The plan costs €40 a seat.", "swapped"),
        ("pool min: 2, max: 12", "Pool min: 12, max: 2.", "swapped"),
        ("p50 is 80ms and p99 is 2s", "p50 is 2s and p99 is 80ms.", "swapped"),
        ("web has 2, api has 4, jobs has 8", "Web has 4, api has 8, jobs has 2.", "swapped"),
        ("80 for http, 443 for https", "443 for HTTP, 80 for HTTPS.", "swapped"),
        ("Das Limit liegt bei zwölf Anfragen.", "Das Limit ist 13 Anfragen.", "invented"),
        ("Das Archiv ist 3,5 GB groß.", "Das Archiv ist 35 GB groß.", "invented"),
    ],
)  # fmt: skip
def test_a_near_copy_that_says_something_else_is_refused(notes, memory, expected):
    assert problem(notes, memory) == expected


@pytest.mark.parametrize(
    ("memory", "old", "expected"),
    [
        ("The logo is green.", "Customer data must never leave the EU.", "other_subject"),
        ("Links expire after 6 hours.", "The sitemap is rebuilt every 6 hours.", "other_subject"),
        ("The user prefers dark icons.", "The user prefers small commits.", "other_subject"),
        ("图标改成绿色了。", "客户数据不得离开欧盟。", "other_subject"),
        ("The logo is green.", "The logo is blue.", None),
        ("We use MySQL.", "Everything lives in Postgres.", None),
        ("Das Firmenzeichen ist jetzt grün.", "The logo is blue.", None),
        ("图标改成绿色了。", "The logo is blue.", None),
    ],
)
def test_a_memory_replaces_only_what_may_share_its_subject(memory, old, expected):
    assert problem(memory, memory, old) == expected
