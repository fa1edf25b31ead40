//! Collectives, on one to four ranks and with each plugin.

mod collective;
mod collective_fault;
mod communicator;
mod team;

groups![collective, communicator, collective_fault];
