{{ config(alias='till_receipts', post_hook="comment on table {{ this }} is 'priced'") }}
select sold.id, sold.day, breads.name, {{ taxed('sold.loaves * breads.price') }} as amount
from {{ ref('sold') }} as sold
join {{ ref('breads') }} as breads on breads.code = sold.bread
