MODEL (
    materialized incremental, incremental_strategy merge, unique_key [day], grain day, partition_column day,
    window (daily 2), replay_on_change forward,
);
select a.day, sum(b.pages) as pages from daily as a join daily as b on b.day between a.day - 1 and a.day group by a.day
