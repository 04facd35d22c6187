MODEL (
    materialized view,
    description "Customers, with tidy emails and country codes",
    tags [staging],
);

select id as customer_id, name, lower(email) as email, upper(country) as country
from raw.customers
