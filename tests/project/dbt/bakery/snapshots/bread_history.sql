{% snapshot bread_history %}
{{ config(schema='history', unique_key='code', strategy='check', check_cols=['price']) }}
select * from {{ ref('breads') }}
{% endsnapshot %}
