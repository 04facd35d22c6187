{{ config(materialized='ephemeral') }}
select * from {{ ref('stg_sales') }} where loaves > 0
