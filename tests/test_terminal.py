from rich.table import Table
from rich.text import Text

from mvalign import terminal


def test_no_control_character_of_a_users_text_reaches_the_terminal(capsys):
    text, table = "a\x1b[2J\x9b\u202eb", Table("value")
    table.add_row(text)
    terminal.out.print(text, Text(text, style="bold"), table)
    assert capsys.readouterr().out.count(r"a\x1b[2J\x9b\u202eb") == 3
