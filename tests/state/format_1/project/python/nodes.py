from airflow_provider_sqb.nodes import check, model


@model(reads=["daily"])
def peak(ctx):
    return ctx.query(f"select cast(max(pages) as integer) as pages from {ctx.ref('daily')}")


@check(reads=["peak"])
def has_a_peak(ctx):
    return bool(ctx.query(f"select 1 from {ctx.ref('peak')}"))
