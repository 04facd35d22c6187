FUNCTION (arguments (quantity integer, price numeric(8, 2)), returns numeric(12, 2));

-- Ten or more of one product are 10% off.
round(quantity * price * case when quantity >= 10 then 0.9 else 1 end, 2)
