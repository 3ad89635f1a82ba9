from collections import defaultdict

import click

from tensorbind.cli import main
from tests.cli.support import invoke

CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}
# predict and convert write a file rather than a folder, and optimize can keep several signatures.
# serve's timeout covers a request's wait too, and predict's --top counts classes.
EXCEPTIONS = {
    ("predict", "-o"),
    ("convert", "-o"),
    ("optimize", "-s"),
    ("serve", "--timeout"),
    ("predict", "--top"),
}


def test_a_flag_is_the_same_in_every_command():
    spellings, meanings = defaultdict(set), defaultdict(set)
    for name, command in COMMANDS.items():
        for option in (each for each in command.params if isinstance(each, click.Option)):
            for flag in option.opts:
                spellings[flag].add(tuple(option.opts))
                if (name, option.opts[0]) not in EXCEPTIONS:
                    meanings[flag].add((option.help, option.multiple, option.callback))
    assert [flag for flag in spellings if len(spellings[flag]) > 1 or len(meanings[flag]) > 1] == []


def test_every_command_prints_json_and_takes_its_model_alike():
    for name in COMMANDS:
        text = invoke(name, "--help").stdout
        assert ("--json" in text) == (name != "serve")
        assert ("--dir" in text) == (name != "doctor")
