MODEL (contract enforced, columns (shopper (type integer, nullable false), level (type text)));
select levels.shopper, names.name as level from raw.levels as levels join names on names.level = levels.level
