MODEL (
    materialized incremental, incremental_strategy delete_insert, grain day, partition_column day, batch_size 1,
    migrate_from by_day, profile true, audits [unique [day]],
);
select day, sum(pages) as pages, count(*) as visits from visits group by day
