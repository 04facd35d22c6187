-- A model is a query, named by its file. Replace these rows with a read of your own table:
--     select order_id, ordered_on, amount from raw.orders
select order_id, ordered_on, amount
from (
    values
        (1, date '2026-06-01', 48.00),
        (2, date '2026-06-01', 69.00),
        (3, date '2026-06-02', 18.00)
) as sample (order_id, ordered_on, amount)
