MODEL (
    description "Orders that were paid for",
    tags [staging],
);

select id as order_id, customer_id, product_id, quantity, ordered_on
from raw.orders
where status = 'paid'
