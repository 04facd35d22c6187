MODEL (
    description "Where the customers live",
    tags [marketing],
    owner "marketing",
);

select country, count(*) as customers
from customers
group by country
