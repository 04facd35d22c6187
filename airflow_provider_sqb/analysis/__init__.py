"""SQL in, facts out. Nothing here touches a file or a warehouse."""
