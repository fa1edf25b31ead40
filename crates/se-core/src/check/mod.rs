//! Checked mode: finding the bugs that `unsafe` launches allow.
