MODEL (
    description "Orders and revenue by day",
    tags [finance],
    owner "finance",
);

select ordered_on, count(*) as orders, sum(amount) as revenue
from sales
group by ordered_on
