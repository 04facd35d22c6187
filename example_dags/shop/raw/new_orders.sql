-- One more day of trade: two orders, dated the day after the latest.
insert into raw.orders
select latest.id + sale.number, sale.customer_id, sale.product_id, sale.quantity, 'paid', latest.ordered_on + 1
from (select max(id) as id, max(ordered_on) as ordered_on from raw.orders) as latest
cross join (values (1, 4, 3, 1), (2, 1, 2, 2)) as sale (number, customer_id, product_id, quantity);
