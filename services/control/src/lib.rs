//! What people can do, and the reconciler that carries it out.
