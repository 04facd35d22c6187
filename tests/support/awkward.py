"""Ordinary text that would mean something to SQL, a shell, a template or a terminal."""

TEXTS = [
    "'); drop table raw.canary; --",
    '"; drop table raw.canary; --',
    "`; drop table raw.canary; --",
    "\\'; drop table raw.canary; --",
    "ends in \\",
    "/* open (SELECT 1)",
    "*/ # // --",
    "$1 $$ $a$ ${x} ?",
    "%s %(x)s %% :x @x",
    "{{ 6 * 7 }} {% if %} {0} {",
    "$(touch canary) `touch canary` & > canary",
    "-x --env=prod",
    "[bold red]x[/] :smile: <b>x</b> &amp;",
    "'<sqb bound: cursor_end>' '<sqb bound: end_ds>' sqb_name_0_ __this",
    "é\u00a0’\u202e😀",  # noqa: RUF001
]
CONTROLS = ["one\ntwo", "\\\n", "a\tb\ac\bd\fe\vf\x1ag", "\x1b[2J\x1b]0;x\x9c\x9b1m"]
RETURNS = "one\r\ntwo\rthree"
"""In a seed these are line endings, like any others."""
NULS = ["a\0b", "\x0012'"]
CANARY = "create table raw.canary as select 1 as alive"
