MODEL (
    description "What each customer has spent so far",
    tags [marketing],
    owner "marketing",
);

select
    customers.customer_id,
    customers.name,
    count(sales.order_id) as orders,
    coalesce(sum(sales.amount), 0) as spent
from customers
left join sales on sales.customer_id = customers.customer_id
group by customers.customer_id, customers.name
