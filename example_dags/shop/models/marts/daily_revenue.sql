MODEL (
    description "Orders and revenue by day",
    materialized incremental,
    incremental_strategy delete_insert,
    grain day,
    partition_column ordered_on,
    tags [finance],
    owner "finance",
);

select ordered_on, count(*) as orders, sum(amount) as revenue
from sales
group by ordered_on
