MODEL (
    materialized view,
    description "What the shop sells",
    tags [staging],
);

select id as product_id, name, category, price
from raw.products
