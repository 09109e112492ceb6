"""The graph that every front end builds: typed values, a small op set, loops and branches."""
