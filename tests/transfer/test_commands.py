"""import, export and backup, as a person runs them."""

import json

from tests.transfer.support import make_original, repository


def test_import_reports_bad_rows_and_the_cost_and_exits_with_1(home):
    (home.work / "in.jsonl").write_text('{"content": "good"}\n' + '{"layer": 2}\n' * 1001)

    done = home.run("import", "in.jsonl", check=False, env={"NESTED_MEMORY_DAILY_TOKENS": "10"})

    assert done.returncode == 1
    assert done.stderr.startswith("line 2: content is missing") and "1 more" in done.stderr
    assert "Imported 1 memory (JSON Lines), 1,001 rejected." in done.stdout
    assert "tokens, over" in done.stdout
    assert "good" in home.run("export", "--format", "markdown").stdout


def test_rows_without_a_project_go_where_add_would_put_them(home):
    shop = repository(home.path / "shop", "https://example.org/acme/shop")
    file = home.work / "in.jsonl"
    file.write_text('{"content": "a"}\n{"content": "b", "project": "global"}\n')

    def projects(*flags):
        return home.json("import", file, "--dry-run", *flags, cwd=shop)["projects"]

    assert projects() == {"example.org/acme/shop": 1, "global": 1}
    assert projects("--project", "other") == {"other": 1, "global": 1}
    assert projects("--global") == {"global": 2}
    assert home.run("import", file, "--global", "--project", "x", check=False).returncode == 2


def test_export_covers_every_project_in_utf8_whatever_the_console(home):
    rows = '{"content": "订单", "project": "a"}\n{"content": "b", "project": "b"}\n'
    home.run("import", "-", "--no-distill", stdin=rows)
    env = {"PYTHONIOENCODING": "cp1252", "LANG": "C", "NESTED_MEMORY_PROJECT": "b"}

    everything = home.run("export", env=env).stdout

    assert "订单" in everything
    assert [json.loads(line)["project"] for line in everything.splitlines()] == ["a", "b"]
    assert len(home.run("export", "--project", "b").stdout.splitlines()) == 1


def test_an_import_past_the_threshold_starts_a_job(home):
    rows = "".join(f'{{"content": "note {n}", "project": "a"}}\n' for n in range(50))

    home.run("import", "-", stdin=rows)

    assert home.json("status", env={"NESTED_MEMORY_PROJECT": "a"})["status"] == "queued"


def test_two_imports_at_once_store_each_row_once(home):
    (home.work / "in.jsonl").write_text(
        "".join(f'{{"content": "n{n % 9}"}}\n' for n in range(1500))
    )

    children = [home.start("import", "in.jsonl", "--no-distill") for _ in range(2)]

    assert [child.wait() for child in children] == [0, 0]
    assert len(home.run("export").stdout.splitlines()) == 1500


def test_a_missing_file_is_named(home):
    done = home.run("import", "nowhere.jsonl", check=False)

    assert done.returncode == 1 and "nowhere.jsonl: No such file" in done.stderr


def test_backup_overwrites_only_with_force(home):
    assert "copy.db" in home.run("backup", "copy.db").stdout

    assert home.run("backup", "copy.db", check=False).returncode == 1
    assert home.json("backup", "copy.db", "--force")["backup"] == str(home.work / "copy.db")


def test_a_dry_run_neither_creates_nor_migrates_the_database(home):
    (home.work / "in.jsonl").write_text('{"content": "new"}\n')
    assert home.json("import", "in.jsonl", "--dry-run")["imported"] == 1
    assert not home.db.exists()
    before = make_original(home.db).read_bytes()

    planned = home.json("import", make_original(home.work / "twin.db"), "--dry-run")

    assert (planned["imported"], planned["duplicates"]) == (0, 5)
    assert home.db.read_bytes() == before
    assert list(home.db.parent.glob(f"{home.db.name}?*")) == []


def test_a_second_import_adds_nothing_though_the_repository_has_gained_a_remote(home):
    shop = repository(home.path / "shop")
    (shop / "CLAUDE.md").write_text("- Use tabs\n- Use tabs\n")
    home.run("import", "CLAUDE.md", cwd=shop)
    (shop / ".git/config").write_text('[remote "origin"]\nurl = https://example.org/acme/shop\n')
    (shop / "CLAUDE.md").write_text("- Use tabs\n- Use tabs\n- Use uv\n")

    report = home.json("import", "CLAUDE.md", cwd=shop)

    assert (report["duplicates"], report["projects"]) == (2, {"example.org/acme/shop": 1})


def test_a_piped_database_is_refused_with_the_remedy(home):
    done = home.run("import", "-", stdin="SQLite format 3\0", check=False)

    assert done.returncode == 1 and "Name its file" in done.stderr
