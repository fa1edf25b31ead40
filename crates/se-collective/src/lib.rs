//! Collectives: work that several devices do together, each in its own stream's order.
