select count({{ ref('stg_sales') }}.note) as notes from {{ ref('stg_sales') }}
