MODEL (materialized view, description "One row a visit", tags [web], owner "web");
select day, shopper, pages from raw.visits
