"""A third family of histories: short ones, each about one thing that analysis or a snapshot could overlook.

subjects                        the base tables, and what a history is about
constructs, values, routines    subjects, by kind
history                         a project around a subject, and what happens to it
play                            what the product makes of it, on DuckDB or PostgreSQL
"""
