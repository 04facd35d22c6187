{% macro taxed(amount) %}round({{ amount }} * (1 + {{ var("tax") }}), 2){% endmacro %}
