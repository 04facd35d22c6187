-- The shop's own tables, as an ingest would land them. Running this again changes nothing.
create schema if not exists raw;

create table if not exists raw.customers (id integer primary key, name text, email text, country text);
create table if not exists raw.products (id integer primary key, name text, category text, price numeric(8, 2));
create table if not exists raw.orders (
    id integer primary key, customer_id integer, product_id integer, quantity integer, status text, ordered_on date
);

insert into raw.customers values
    (1, 'Amara Okafor', 'Amara@example.com', 'ng'),
    (2, 'Jonas Weber', 'jonas@example.com', 'de'),
    (3, 'Mei Tanaka', 'mei@example.com', 'jp'),
    (4, 'Lena Fischer', 'LENA@example.com', 'DE')
on conflict do nothing;

insert into raw.products values
    (1, 'Espresso beans, 1 kg', 'coffee', 24.00),
    (2, 'Filter papers', 'supplies', 4.50),
    (3, 'Hand grinder', 'equipment', 69.00)
on conflict do nothing;

insert into raw.orders values
    (1, 1, 1, 2, 'paid', date '2026-06-01'),
    (2, 2, 3, 1, 'paid', date '2026-06-01'),
    (3, 3, 2, 4, 'paid', date '2026-06-02'),
    (4, 1, 3, 1, 'cancelled', date '2026-06-02'),
    (5, 2, 1, 1, 'paid', date '2026-06-02'),
    (6, 3, 1, 3, 'paid', date '2026-06-03')
on conflict do nothing;
