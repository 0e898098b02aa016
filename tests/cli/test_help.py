from nested_memory.cli import TOPICS, build


def test_every_command_is_listed_under_one_topic(home):
    visible = [name for name, command in build().commands.items() if not command.hidden]
    assert sorted(name for names in TOPICS.values() for name in names) == sorted(visible)
    assert "\nSet up:\n  setup " in home.run("--help").stdout
