"""The plan and the request, as data. Planning makes a plan, and execution runs it."""
