import re
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx2

from scripts.harness import wait_for


def install_browser(home, exit_code):
    """A `browser` that writes down the link that it was given."""
    program, record = home.bin / "browser", home.path / "opened"
    script = f"import sys; open({str(record)!r}, 'w').write(sys.argv[1]); sys.exit({exit_code})"
    program.write_text(f"#!{sys.executable}\n{script}\n")
    program.chmod(0o700)
    home.env["BROWSER"] = str(program)
    return record


def test_the_link_works_with_no_browser_or_terminal_and_ctrl_c_ends_it(home, remember):
    remember("We chose SQLite")
    process, link = home.start_ui(stderr=subprocess.PIPE)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{43}", link)
    assert "We chose SQLite" in httpx2.get(link).text
    assert httpx2.get(link.partition("?")[0]).status_code == 403
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    with process.stderr:
        assert urlsplit(link).query not in process.stderr.read()


def test_the_browser_is_opened_unless_declined_and_each_run_has_its_own_token(home):
    record = install_browser(home, exit_code=0)
    _, first = home.start_ui("--no-open")
    assert httpx2.get(first).status_code == 200
    assert not record.exists()
    _, second = home.start_ui()
    opened = wait_for(lambda: record.exists() and record.read_text())
    assert urlsplit(second).query.partition("=")[2] not in opened
    assert str(httpx2.get(opened, follow_redirects=True).url) == second
    assert httpx2.get(opened).status_code == 403
    assert urlsplit(first).query != urlsplit(second).query


def test_a_browser_that_fails_leaves_the_page_running(home):
    install_browser(home, exit_code=1)
    process, link = home.start_ui(stderr=subprocess.PIPE)
    with process.stderr:
        assert any("Open the link yourself" in line for line in process.stderr)
    assert httpx2.get(link).status_code == 200


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = home.run("ui", "--port", port, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"port {port}" in done.stderr


def test_an_unusable_database_is_refused_before_a_link_is_printed(home):
    done = home.run("ui", "--db", home.work, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "is a folder" in done.stderr
