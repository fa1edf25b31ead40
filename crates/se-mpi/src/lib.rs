//! Collectives across processes and machines, over MPI.
