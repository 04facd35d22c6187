MODEL (materialized incremental, incremental_strategy merge, unique_key [id], cursor changed, lookback 1d);
select id, __udf("net")(amount) as net, changed from raw.payments
