select id, day, bread, loaves, note from {{ source('till', 'sales') }}
