"""The terminal shell. `commands` calls the workspace; `render` shows what it answers."""
