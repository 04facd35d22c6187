MODEL (materialized incremental, incremental_strategy append, cursor changed);
select id, changed from raw.payments
