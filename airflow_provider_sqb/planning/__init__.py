"""Works out what is stale. Pure: a graph, the state and a request in, a plan out."""
