"""Rendering `*.sql.jinja` files."""

import sys
from datetime import UTC, date, datetime, time

import pytest

from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.project.jinja.templates import Templates
from support.cli import run_program
from support.site import Site

PATH = "models/m.sql.jinja"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def render(site, text, **variables):
    return Templates(site.root, variables).render(PATH, text)


def fault(site, text, **variables):
    with pytest.raises(ProjectError) as caught:
        render(site, text, **variables)
    return str(caught.value)


def test_variables_and_names(site):
    text = "{{ var('n') }} {{ var('m', 2) }} {{ ref('a') }} {{ source('raw.b') }} {{ source('raw', 'c') }}\n"
    assert render(site, text, n=1) == '1 2 __ref("a") __source("raw.b") __source("raw.c")\n'


def test_literals_come_back_from_the_warehouse_unchanged(tmp_path, warehouse_url):
    site = Site(tmp_path, warehouse_url)
    moments = [date(2026, 3, 1), time(8, 30), datetime(2026, 3, 1, 8, 30)]
    for value in ["it's \\ 100% {{ x }}\n--", "", 7, -7, -1.5, float("inf"), True, None, *moments]:
        assert site.value(render(site, "select {{ var('v') | literal }}", v=value)) == value
    assert site.value(render(site, "select 1-{{ var('v') | literal }}", v=-1)) == 2
    assert site.value(render(site, "select 'b''' in {{ var('v') | literal }}", v=["a", "b'"]))
    zoned = "select {{ var('v') | literal }} = timestamptz '2026-03-01 09:00:00+01'"
    assert site.value(render(site, zoned, v=datetime(2026, 3, 1, 8, tzinfo=UTC)))


def test_macros_call_each_other_across_files(site):
    site.file("macros/a.jinja", "{% macro gross(x) %}{{ cents(x) }} * {{ var('tax') }}{% endmacro %}")
    site.file("macros/deep/z.jinja", "{% set unit = 100 %}{% macro cents(name) %}{{ name }} / {{ unit }}{% endmacro %}")
    site.file("macros/wrap.jinja", "{% macro wrap() %}({{ caller() }}){% endmacro %}")
    text = "{% call wrap() %}{{ gross('p') }}{% endcall %} {{ cents(name='q') }}"
    assert render(site, text, tax=2) == "(p / 100 * 2) q / 100"


def test_one_rendering_leaves_nothing_for_the_next(site):
    site.file("macros/a.jinja", "{% set l = [] %}{% macro n() %}{% do l.append(1) %}{{ l | length }}{% endmacro %}")
    templates = Templates(site.root, {"xs": [1]})
    text = "{% do var('xs').append(2) %}{{ n() }} {{ var('xs') }}"
    assert templates.render(PATH, text) == templates.render(PATH, text) == "1 [1]"


def test_lines_keep_their_numbers(site):
    text = "{# one\ntwo #}\nselect a\n{% if false %}\n, b\n{% endif %}\n{%- set x = [\n1] %}\nfrom t\n"
    lines = render(site, text).split("\n")
    assert (lines.index("select a"), lines.index("from t")) == (2, 8)


def test_no_line_is_added_to_a_value(site):
    assert render(site, "-- it's\nselect 'a{# \n #}\nb'\nfrom t") == "-- it's\nselect 'a\nb'\n\nfrom t"
    assert render(site, "{% set x %}a\nb{% endset %}{{ x | length }}") == "3"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{{ var('flor') }}", "Did you mean `floor`?"),
        ("{{ floor }}", "Write var('floor')"),
        ("{{ rf('a') }}", "Did you mean `ref`?"),
        ("{{ nothing | literal }}", "`nothing` is not defined"),
        ("{% if nothing %}{% endif %}", "`nothing` is not defined"),
        ("{{ ref('a', 'b') }}", "takes one name"),
        ("{{ source(1) }}", "not a name"),
        ("{{ [] | literal }}", "empty list"),
        ("{{ {'a': 1} | literal }}", "no SQL literal"),
        ("{% if %}", "not valid Jinja"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{% include 'sqb.toml' %}", "cannot load files"),
        ("{{ ''.__class__ }}", "sandbox refuses"),
        ("{{ var('day').today() }}", "sandbox refuses"),
        ("{{ [1, 2] | random }}", "random"),
        ("{{ lipsum() }}", "not defined"),
        ("{{ ref }}", "prints a function"),
        ("{{ 'a' ~ var }}", "prints a function"),
        ("{{ ['a'] | map('upper') }}", "`| join`"),
    ],
)
def test_a_fault_names_its_line_and_remedy(site, text, said):
    message = fault(site, f"select\n{text}", floor=1, day=date(2026, 1, 1))
    assert message.startswith(f"{PATH}:2: ")
    assert said in message


def test_a_fault_is_placed_in_the_file_that_has_it(site):
    site.file("macros/a.jinja", "{% macro m(x) %}\n{{ x }}\n{{ oops }}{% endmacro %}")
    assert fault(site, "\n{{ m(1) }}").startswith("macros/a.jinja:3: `oops` is not defined")
    assert fault(site, "\n{{ m(1) }}").endswith(f"Called from {PATH}:2.")
    assert fault(site, "\n{{ m(typo) }}").startswith(f"{PATH}:2: `typo`")
    assert fault(site, "\n{{ m(1, 2) }}").startswith(f"{PATH}:2: ")
    site.file("macros/b.jinja", "\n{% macro m() %}{% endmacro %}")
    assert fault(site, "").startswith("macros/b.jinja:2: `m` is also defined in macros/a.jinja")
    site.file("macros/b.jinja", "\n\n{% macro %}")
    assert fault(site, "").startswith("macros/b.jinja:3: This is not valid Jinja")
    site.file("macros/b.jinja", "{% macro again() %}{{ again() }}{% endmacro %}")
    assert fault(site, "{{ again() }}").startswith("macros/b.jinja:1: Macros call each other without end")


def test_the_key_follows_variables_and_macros(site):
    values = [1, "1", True, date(2026, 1, 1), "2026-01-01", {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    assert len({Templates(site.root, {"v": value}).key for value in values}) == len(values)
    before = Templates(site.root, {}).key
    assert Templates(site.root, {}).key == before
    site.file("macros/deep/a.jinja", "{# new #}")
    assert Templates(site.root, {}).key != before


def test_the_key_loads_no_jinja(site):
    code = (
        "import sys, pathlib; from airflow_provider_sqb.project.jinja.templates import Templates;"
        "Templates(pathlib.Path(), {}).key; assert 'jinja2' not in sys.modules"
    )
    run_program(sys.executable, "-c", code, cwd=site.root)
